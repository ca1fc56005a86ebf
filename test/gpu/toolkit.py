"""Finds CUDA's programs and libraries on a node."""

import os
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def is_emulated() -> bool:
    return "SP_EMULATE_ARCH" in os.environ


def find_program(name: str) -> Path | None:
    """CMake and ninja may be Python packages of an environment that is not active."""
    nvcc = os.environ.get("CUDACXX") or shutil.which("nvcc")
    homes = [nvcc and Path(nvcc).resolve().parents[1], os.environ.get("CUDA_HOME")]
    homes = [home for home in (*homes, "/usr/local/cuda") if home]
    folders = [f"{home}/{below}" for home in homes for below in ("bin", name)]
    folders.append(str(Path(sys.executable).parent))
    found = shutil.which(name) or shutil.which(name, path=os.pathsep.join(folders))
    return Path(found) if found else None


def find_nvcc() -> Path | None:
    return find_program(os.environ.get("CUDACXX", "nvcc"))


def find_in_packages(pattern: str) -> Path | None:
    """A file of NVIDIA's Python packages, such as lib/libnccl.so.2."""
    found = (
        file
        for folder in sys.path
        for file in sorted(Path(folder).glob(f"nvidia/*/{pattern}"), reverse=True)
    )
    return next(found, None)


def find_library(name: str) -> Path | None:
    """The Python package's comes first, since that is what PyTorch is timed with."""
    if packaged := find_in_packages(f"lib/lib{name}.so.*"):
        return packaged
    if not (nvcc := find_nvcc()):
        return None
    return min(nvcc.resolve().parents[1].glob(f"lib*/lib{name}.so.*"), default=None)


def list_library_folders() -> list[Path]:
    """What programs that were built elsewhere need on their search path."""
    libraries = map(find_library, ("cublasLt", "nccl", "cudart"))
    folders = [ROOT / "deps" / "lib", *(file.parent for file in libraries if file)]
    return list(dict.fromkeys(folders))
