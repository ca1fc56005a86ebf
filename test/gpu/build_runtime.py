"""The part that builds sprun, its CUDA backend, the conformance suite and a benchmark.

CXX, CUDACXX, CUDAHOSTCXX and CMAKE_*_COMPILER_LAUNCHER mean what they do to CMake.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from gpu.toolkit import ROOT, find_in_packages, find_nvcc, find_program, is_emulated


def require(name: str, path: Path | None) -> Path:
    if not path:
        raise SystemExit(f"there is no {name} on the PATH")
    return path


def use_packages(folder: Path) -> dict[str, Path]:
    """Points CMake at the libraries that are Python packages; it finds the others."""
    settings = {}
    for variable, name, headers in [
        ("CUBLASLT", "cublasLt", "cublas*.h"),
        ("NCCL", "nccl", "nccl.h"),
    ]:
        library = find_in_packages(f"lib/lib{name}.so.*")
        if not library or not (library.parents[1] / "include" / f"{name}.h").exists():
            continue
        # The package's folder has CUDA's own headers too, which must be nvcc's.
        include = folder / "include"
        include.mkdir(parents=True, exist_ok=True)
        for header in library.parents[1].glob(f"include/{headers}"):
            shutil.copy2(header, include)
        settings[f"{variable}_LIBRARY"] = library
        settings[f"{variable}_INCLUDE_DIR"] = include
    return settings


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder

    if is_emulated():
        del os.environ["LD_PRELOAD"]
    flatc = ROOT / "deps" / "bin" / "flatc"
    if not os.access(flatc, os.X_OK):
        flatc.chmod(0o755)  # Some ways of copying a folder lose the modes.
    cmake, ninja = (require(name, find_program(name)) for name in ("cmake", "ninja"))
    settings = {
        "CMAKE_MAKE_PROGRAM": ninja,
        "CMAKE_CUDA_COMPILER": require("nvcc", find_nvcc()),
        "CMAKE_CXX_FLAGS_RELEASE": "-O2 -DNDEBUG",
        **use_packages(folder),
    }
    options = [f"-D{name}={value}" for name, value in settings.items()]
    source = ROOT / "test" / "gpu"
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", len(os.sched_getaffinity(0)))
    return subprocess.call(
        [cmake, "-S", source, "-B", folder, "-G", "Ninja", *options]
    ) or subprocess.call([ninja, "-C", folder, "-k", "0", "-j", str(jobs)])


if __name__ == "__main__":
    sys.exit(main())
