"""Runs clang-tidy on every C++ file of a finished build.

Usage: tidy.py BUILD CLANG_TIDY CACHE

A file that passed is not checked again until it, a header that it includes, its
flags or the checks change. Ninja knows the headers from compiling it.
"""

import functools
import hashlib
import json
import os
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


def main(build: Path, clang_tidy: str, cache: Path) -> int:
    dependencies = read_dependencies(build)
    cache.mkdir(parents=True, exist_ok=True)

    def check(entry: dict[str, str]) -> bool:
        files = [ROOT / ".clang-tidy", *dependencies[build / entry["output"]]]
        flags = entry["command"].replace(str(ROOT), "")
        key = "\n".join([clang_tidy, flags, *map(fingerprint, files)])
        passed = cache / hashlib.sha256(key.encode()).hexdigest()
        if passed.exists():
            return True
        # Highway's kernels are the same source for every instruction set.
        one_target = "--extra-arg=-DHWY_COMPILE_ONLY_STATIC"
        result = subprocess.run(
            [clang_tidy, "--quiet", "-p", str(build), one_target, entry["file"]],
            capture_output=True,
            text=True,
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
