"""Uses an installation as on a node that sees neither the sources nor the cache."""

import functools
import os
import re
import shutil
import subprocess
import sys
import warnings
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.hub import SMOLLM2, SMOLLM2_BASE, fetch
from harness.programs import ROOT, run

CACHE = Path(
    os.environ.get("SPCC_CACHE")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "spcc")
)


def call(*command, **options):
    """Unlike `run`, this has no time limit: a first build is long."""
    result = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options
    )
    assert result.returncode == 0, result.stdout[-5000:] + result.stderr[-5000:]
    return result.stdout


@contextmanager
def cloned(folder):
    if not (ROOT / ".git").exists():
        pytest.skip(f"{ROOT} is not a git repository, so it cannot be cloned")
    clone = folder / "clone"
    call("git", "clone", "--quiet", ROOT.as_uri(), clone)
    yield clone
    shutil.rmtree(clone)


@functools.cache
def cache_hider():
    """The start of a command line under which the cache is an empty folder."""
    script = 'mount -t tmpfs none "$0" && exec "$@"'
    words = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, CACHE]
    if subprocess.run(["env", *words, "true"], capture_output=True).returncode:
        warnings.warn("unshare is refused, so the cache stays in sight", stacklevel=1)
        return []
    return words


def shell(prefix, script, folder):
    """Runs a script with no environment activated."""
    environment = {
        name: value for name, value in os.environ.items() if name.startswith("HF_")
    }
    environment |= {"HOME": str(Path.home()), "PATH": f"{prefix}/bin:/usr/bin:/bin"}
    if "XDG_CACHE_HOME" in os.environ:
        environment["XDG_CACHE_HOME"] = os.environ["XDG_CACHE_HOME"]
    # `fetch` has been to the hub.
    environment["HF_HUB_OFFLINE"] = "1"
    command = [*cache_hider(), "bash", "-e", "-c", script]
    return call(*command, cwd=folder, env=environment)


def check_tutorial(prefix, folder):
    """Follows the installed manual, whose job has two ranks."""
    fetch(SMOLLM2)
    docs = prefix / "share/doc/spcc/docs"
    (folder / "docs").symlink_to(docs)
    page = (docs / "tutorial.md").read_text()
    *steps, last = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    said = shell(prefix, re.sub(r"(?m)^hf download .*$", "", "".join(steps)), folder)
    assert "2 ranks" in said
    before, after = re.findall(r'^{"loss": ([\d.]+)', said, re.MULTILINE)
    assert float(after) < float(before) / 2

    # The last step needs PyTorch, which is the user's own.
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    answer = call("env", f"PATH={path}", "bash", "-c", last, cwd=folder / "chat")
    assert answer.rstrip().endswith("Over and out.")


def check_grpo_example(prefix, package, folder):
    """`package` is the folder that holds the installed one. PyTorch is the user's."""
    fetch(SMOLLM2_BASE)
    # Nothing else of that folder may hide the user's own packages.
    (folder / "site").mkdir()
    (folder / "site/spcc").symlink_to(package / "spcc")
    script = prefix / "share/doc/spcc/docs/examples/grpo/grpo.py"
    env = [f"PATH={prefix}/bin:/usr/bin:/bin", f"PYTHONPATH={folder}/site"]
    said = call("env", *env, sys.executable, script, "--steps", "1", cwd=folder)
    assert '"reward"' in said and (folder / "grpo/policy/model.safetensors").exists()


def check_versions(prefix, folder):
    for program in ("spcc", "spdata", "sprun"):
        said = shell(prefix, f"{program} --version", folder)
        assert said.startswith(program) and re.search(r"store format \d", said)


def libraries_from_elsewhere(prefix, binary):
    """What a binary loads from outside the prefix, glibc apart."""
    glibc = r"lib(c|dl|m|mvec|pthread|rt|util)\.so"
    found = re.findall(r"(\S+) => (.*?)(?: \(0x\w+\))?$", call("ldd", binary), re.M)
    assert found
    return {
        name: place
        for name, place in found
        if not re.match(glibc, name)
        and not Path(place).resolve().is_relative_to(prefix)
    }


def check_on_emulated_gpus(prefix, work, model):
    options = {"dtype": "bf16", "target": "sm_80"}
    plan = work.compile(model, mesh="sp=2", **options)
    reference = work.compile(model, **options)
    result = run(prefix / "bin/sprun", "selftest", plan, reference=reference, gpu={})
    assert "passed: 2 ranks and one rank agree" in result.stdout
