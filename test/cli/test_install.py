"""The install rules, and the prefixes that `tools/dev install` refuses.

test/install has the slow tests, which install and package from a clone.
"""

import re

import pytest

from harness.models import make_records
from harness.programs import BIN, ROOT, run


def install(prefix, *options):
    cache = (BIN.parent / "CMakeCache.txt").read_text()
    cmake = re.search(r"CMAKE_COMMAND:\w+=(.*)", cache)[1]
    run(cmake, "--install", BIN.parent, "--prefix", prefix, *options)
    return prefix


def files_in(folder):
    return {
        str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file()
    }


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return install(tmp_path_factory.mktemp("install") / "it's a $prefix")


def test_the_installed_programs_run_a_job(prefix, work, llama):
    plan, data = work.path("job.plan"), work.data(make_records([9, 12, 30]))
    run(prefix / "bin/spcc", llama, "-o", plan, seq_len=32, mesh="sp=2")
    result = run(prefix / "bin/sprun", "eval", plan, data=data)
    assert result.stdout == run("sprun", "eval", plan, data=data).stdout


def test_the_python_package_is_installed_whole(prefix):
    sources = files_in(ROOT / "tools/python/spcc")
    wanted = {f"spcc/{name}" for name in sources if "__pycache__" not in name}
    assert files_in(prefix / "share/spcc/python") == {"pyproject.toml", *wanted}


def test_spdata_runs_its_installed_modules_through_a_link(prefix, work):
    link = work.path("link")
    link.symlink_to(prefix / "bin/spdata")
    assert run(link, "--version").stdout == run("spdata", "--version").stdout
    assert str(ROOT / "tools") not in link.read_text()


@pytest.mark.parametrize(
    ("component", "files"),
    [
        ("runtime", {"bin/sprun", "lib/libsprun_cpu.so", "lib/libsprun_mpi.so"}),
        ("cuda", {"lib/libsprun_cuda.so"}),
    ],
)
def test_a_component_has_only_its_own_files(tmp_path, component, files):
    if not all((BIN.parent / file).exists() for file in files):
        pytest.skip(f"this build leaves out a part of the {component} component")
    assert files_in(install(tmp_path, "--component", component)) == files


def test_the_package_asks_for_all_that_spdata_needs():
    pins = (ROOT / "tools/spdata/environment.yml").read_text()
    recipe = (ROOT / "tools/package/recipe.yaml").read_text()
    needed = re.findall(r"- ([\w-]+)[= ]", pins.partition("dependencies:")[2])
    assert "transformers" in needed
    assert set(re.findall(r"- (\S+) \$\{\{ spdata_", recipe)) == set(needed)


@pytest.mark.parametrize(
    ("arguments", "file", "said"),
    [
        ([], "notes", "give one folder"),
        (["--help"], "notes", "give one folder"),
        (["a", "b"], "notes", "give one folder"),
        (["a"], "a", "/a is not a folder"),
        (["a"], "a/share", "/a/share is not a folder"),
        (["a"], "a/bin/sprun", "/a/bin/sprun is not from tools/dev install"),
        (["a"], "a/libexec/spcc/notes", "/spcc is not from tools/dev install"),
        *[([f"a{odd}b"], "notes", "packages break") for odd in "'\"`$\\:;\n"],
    ],
)
def test_a_prefix_that_is_refused(tmp_path, arguments, file, said):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text("mine")
    before = set(tmp_path.rglob("*"))
    result = run(ROOT / "tools/dev", "install", *arguments, cwd=tmp_path, status=1)
    assert said in result.stderr
    assert set(tmp_path.rglob("*")) == before
    assert (tmp_path / file).read_text() == "mine"
