"""Makes a folder that tests and measures spcc on a GPU node with no network.

It holds the runtime's sources, the small libraries that they need, compiled plans,
and run.py, which does the rest there.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import generated_kernels, step_jobs
from bench.results import save

from gpu import parity
from gpu.node import TARGETS
from harness.programs import BIN, ROOT

SOURCES = (
    "runtime",
    "tools/options",
    "tools/sprun",
    "test/bench",
    "test/gpu",
    "test/harness",
    "test/unit/conformance",
)
PACKAGES = (
    "cli11",
    "flatbuffers",
    "fmt",
    "gtest",
    "libstdcxx",
    "nlohmann_json",
    "simdjson",
    "xxhash",
    "yaml-cpp",
)
PACKAGE_FOLDERS = ("bin/flatc", "include/", "lib/", "share/cmake/", "share/licenses/")
MAX_BYTES = 50 << 20


def copy_sources(bundle: Path) -> None:
    ignored = shutil.ignore_patterns("__pycache__", "test_*.py", "run.py")
    for folder in SOURCES:
        shutil.copytree(ROOT / folder, bundle / folder, ignore=ignored)
    shutil.copy(ROOT / "test/gpu/run.py", bundle)
    shutil.copy(ROOT / "LICENSE", bundle)


def copy_packages(toolchain: Path, deps: Path) -> dict[str, str]:
    """Links become files, which survive any way of copying. Gives the versions."""
    strip = toolchain / "bin" / "x86_64-conda-linux-gnu-strip"
    versions = {}
    for name in PACKAGES:
        (record,) = toolchain.glob(f"conda-meta/{name}-[0-9]*.json")
        package = json.loads(record.read_text())
        versions[name] = package["version"]
        for file in package["files"]:
            # Nothing asks for libstdc++ by its whole version.
            if not file.startswith(PACKAGE_FOLDERS) or "libstdc++.so.6." in file:
                continue
            (deps / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(toolchain / file, deps / file)
            if file.startswith("lib/libstdc++"):
                subprocess.run([strip, "--strip-debug", deps / file], check=True)
    return versions


def compile_plans(spcc: Path, folder: Path) -> None:
    def compile_all(job: tuple) -> None:
        module, small = job
        for target in TARGETS:
            module.compile_plans(spcc, folder, target, small)

    jobs = [
        (module, small)
        for module in (generated_kernels, step_jobs, parity)
        for small in (False, True)
    ]
    with ThreadPoolExecutor() as pool:
        list(pool.map(compile_all, jobs))


def describe_revision() -> str | None:
    if not shutil.which("git"):
        return None
    command = ["git", "-C", ROOT, "describe", "--always", "--dirty"]
    return (
        subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, nargs="?", default=ROOT / "build/gpu-bundle"
    )
    parser.add_argument("--toolchain", type=Path, required=True)
    parser.add_argument("--spcc", type=Path, default=BIN / "spcc")
    args = parser.parse_args()

    bundle = args.folder.resolve()
    marker = bundle / "bundle.json"
    if marker.exists():
        shutil.rmtree(bundle)
    elif bundle.is_file() or (bundle.exists() and any(bundle.iterdir())):
        parser.error(f"{bundle} holds something other than a bundle. Name another.")
    bundle.mkdir(parents=True, exist_ok=True)
    # First, so that a bundle that is left half made can be replaced.
    save(marker, {})

    copy_sources(bundle)
    versions = copy_packages(args.toolchain, bundle / "deps")
    with tempfile.TemporaryDirectory() as plans:
        compile_plans(args.spcc, Path(plans))
        shutil.make_archive(str(bundle / "plans"), "zip", plans)
    save(marker, {"revision": describe_revision(), "carried_libraries": versions})

    size = sum(file.stat().st_size for file in bundle.rglob("*") if file.is_file())
    print(f"{bundle} has {size / 2**20:.1f} MiB. On the node, run: python3 run.py")
    if size > MAX_BYTES:
        raise SystemExit(f"error: that is over the limit of {MAX_BYTES >> 20} MiB")


if __name__ == "__main__":
    main()
