"""`tools/dev install`, twice, into a folder that holds other things."""

import pytest

from install.installation import (
    CACHE,
    call,
    check_grpo_example,
    check_on_emulated_gpus,
    check_tutorial,
    check_versions,
    cloned,
    libraries_from_elsewhere,
)

# The library would stop every program that tried to load it.
OTHERS = ["bin/mpirun", "lib/libstdc++.so.6", "libexec/other", "share/doc/other"]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    prefix = folder / "my programs"
    for name in OTHERS:
        (prefix / name).parent.mkdir(parents=True, exist_ok=True)
        (prefix / name).write_text("mine")
    with cloned(folder) as clone:
        # An older version, with a page and a pin that the present one lacks.
        (clone / "docs/older.md").write_text("older")
        script = clone / "tools/setup/install.sh"
        script.write_text(script.read_text().replace("- patchelf", "- patchelf >0"))
        call(clone / "tools/dev", "install", prefix)
        assert (prefix / "share/doc/spcc/docs/older.md").exists()
        (older,) = prefix.glob("libexec/spcc/libraries-*/")

        call("git", "-C", clone, "checkout", ".")
        (clone / "docs/older.md").unlink()
        call(clone / "tools/dev", "install", prefix.name, cwd=folder)
        assert not older.exists()
    return prefix


def test_the_tutorial(prefix, tmp_path):
    check_tutorial(prefix, tmp_path)


def test_the_grpo_example(prefix, tmp_path):
    check_grpo_example(prefix, prefix / "share/spcc/python", tmp_path)


def test_the_versions(prefix, tmp_path):
    check_versions(prefix, tmp_path)


def test_an_upgrade_removes_what_is_old(prefix):
    assert (prefix / "share/doc/spcc/docs/tutorial.md").exists()
    assert not (prefix / "share/doc/spcc/docs/older.md").exists()
    assert not list(prefix.glob("libexec/spcc/programs-*"))


def test_the_rest_of_the_prefix_is_as_it_was(prefix):
    assert all((prefix / name).read_text() == "mine" for name in OTHERS)
    programs = {file.name for file in (prefix / "bin").iterdir()}
    assert programs == {"mpirun", "spcc", "spdata", "sprun", "sptrack"}


@pytest.mark.parametrize(
    "name", ["bin/spcc", "bin/sprun", "lib/libsprun_cpu.so", "lib/libsprun_mpi.so"]
)
def test_the_libraries_are_the_installations_own(prefix, name):
    binary = prefix / "libexec/spcc/programs" / name
    assert not libraries_from_elsewhere(prefix, binary)


def test_the_cuda_module(prefix, work, gpu_llama):
    module = prefix / "libexec/spcc/programs/lib/libsprun_cuda.so"
    # These are a site's CUDA, where there is one.
    for name, place in libraries_from_elsewhere(prefix, module).items():
        assert name.startswith(("libcu", "libnccl"))
        assert place != "not found" and not place.startswith(str(CACHE))
    check_on_emulated_gpus(prefix, work, gpu_llama)
