"""`tools/dev package`, and environments that are made from its channel."""

import json
import shutil
from pathlib import Path

import pytest

from harness.models import make_records
from harness.programs import run
from install.installation import (
    call,
    check_grpo_example,
    check_on_emulated_gpus,
    check_tutorial,
    check_versions,
    cloned,
    libraries_from_elsewhere,
    shell,
)


@pytest.fixture(scope="module")
def create(tmp_path_factory):
    """Makes an environment that has one of the packages."""
    installer = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
    if not installer:
        pytest.skip("no micromamba, mamba or conda is on the PATH")
    folder = tmp_path_factory.mktemp("packages")
    channel = folder / "channel"
    with cloned(folder) as clone:
        call(clone / "tools/dev", "package")
        shutil.move(clone / "build/packages", channel)

    def create(package):
        prefix = folder / package
        channels = ["--override-channels", "-c", channel.as_uri(), "-c", "conda-forge"]
        call(installer, "create", "--yes", "--prefix", prefix, *channels, package)
        return prefix

    return create


@pytest.fixture(scope="module")
def everything(create):
    return create("spcc")


def packages_in(prefix):
    records = prefix.glob("conda-meta/*.json")
    return {json.loads(record.read_text())["name"] for record in records}


def test_the_tutorial(everything, tmp_path):
    check_tutorial(everything, tmp_path)


def test_the_grpo_example(everything, tmp_path):
    script = "python -c 'import spcc; print(*spcc.__path__)'"
    package = Path(shell(everything, script, tmp_path).strip())
    check_grpo_example(everything, package.parent, tmp_path)


def test_the_versions(everything, tmp_path):
    check_versions(everything, tmp_path)


def test_the_compilers_libraries_are_the_environments_own(everything):
    assert not libraries_from_elsewhere(everything, everything / "bin/spcc")


def test_the_runtime_alone(create, work, llama):
    prefix = create("sprun")
    heavy = ("llvm", "mlir", "python", "cuda", "spcc")
    assert not [name for name in packages_in(prefix) if any(w in name for w in heavy)]
    for name in ("bin/sprun", "lib/libsprun_cpu.so", "lib/libsprun_mpi.so"):
        assert not libraries_from_elsewhere(prefix, prefix / name)

    plan, data = work.compile(llama, mesh="sp=2"), work.data(make_records([9, 12, 30]))
    said = shell(prefix, f"sprun eval {plan.name} --data {data.name}", work.folder)
    expected = json.loads(run("sprun", "eval", plan, data=data).stdout)
    assert json.loads(said)["loss"] == pytest.approx(expected["loss"], rel=1e-5)


def test_the_cuda_package(create, work, gpu_llama):
    prefix = create("sprun-cuda")
    assert "spcc" not in packages_in(prefix)
    assert not libraries_from_elsewhere(prefix, prefix / "lib/libsprun_cuda.so")
    check_on_emulated_gpus(prefix, work, gpu_llama)
