"""Runs clang-tidy on every C++ and CUDA file of a finished build.

Usage: tidy.py BUILD CLANG_TIDY CACHE

A file that passed is not checked again until it, a header that it includes, its
flags or the checks change. Ninja knows the headers from compiling it.
"""

import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


@functools.cache
def fingerprint(path: Path) -> str:
    """The toolchain's folder is named for its pins, so its paths serve."""
    if not path.is_relative_to(ROOT):
        return str(path)
    return hashlib.sha256(path.read_bytes()).hexdigest()


def read_dependencies(build: Path) -> dict[Path, list[Path]]:
    """The files that each object was compiled from."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    dependencies = {}
    for block in listing.strip().split("\n\n"):
        header, *files = block.splitlines()
        dependencies[build / header.split(": #deps")[0]] = [
            Path(os.path.normpath(build / file.strip())) for file in files
        ]
    return dependencies


def translate_nvcc(command: str, stubs: Path) -> list[str]:
    """clang's flags for a file that nvcc compiles."""
    nvcc, *words = shlex.split(command)
    host = next(word for word in words if word.startswith("-ccbin="))
    flags = ["-xcuda", "--cuda-host-only", "-nocudalib", "-Wno-unknown-cuda-version"]
    flags += [f"--cuda-path={Path(nvcc).parents[1]}", f"-idirafter{stubs}"]
    # CUTLASS asks nvcc's version before it offers anything for Hopper.
    flags += ["-DCUTLASS_SM90_COLLECTIVE_BUILDER_SUPPORTED"]
    toolchain = Path(host.removeprefix("-ccbin="))
    triple = toolchain.name.removesuffix("-g++")
    flags += [f"--gcc-toolchain={toolchain.parents[1]}", f"--target={triple}"]
    flags += [f"--sysroot={toolchain.parents[1] / triple / 'sysroot'}"]
    for before, word in zip(["", *words], words, strict=False):
        if word.startswith(("-D", "-I", "-isystem", "-std=")) or before == "-isystem":
            flags.append(word)
    return flags


def main(build: Path, clang_tidy: str, cache: Path) -> int:
    dependencies = read_dependencies(build)
    # clang's CUDA prelude includes this header of cuRAND, which nothing here uses.
    stubs = cache / "stubs"
    stubs.mkdir(parents=True, exist_ok=True)
    (stubs / "curand_mtgp32_kernel.h").touch()

    def check(entry: dict[str, str]) -> bool:
        files = [ROOT / ".clang-tidy", *dependencies[build / entry["output"]]]
        flags = entry["command"].replace(str(ROOT), "")
        key = "\n".join([clang_tidy, flags, *map(fingerprint, files)])
        passed = cache / hashlib.sha256(key.encode()).hexdigest()
        if passed.exists():
            return True
        if entry["file"].endswith(".cu"):
            how = ["--", *translate_nvcc(entry["command"], stubs)]
        else:
            # Highway's kernels are the same source for every instruction set.
            how = ["-p", str(build), "--extra-arg=-DHWY_COMPILE_ONLY_STATIC"]
        result = subprocess.run(
            [clang_tidy, "--quiet", entry["file"], *how], capture_output=True, text=True
        )
        if result.returncode != 0:
            print(result.stdout + result.stderr, flush=True)
            return False
        passed.touch()
        return True

    entries = json.loads((build / "compile_commands.json").read_text())
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(check, entries))
    print(f"clang-tidy: {sum(results)} of {len(results)} files are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2], Path(sys.argv[3])))
