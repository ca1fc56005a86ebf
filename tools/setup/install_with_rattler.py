"""Creates a conda-forge environment where no conda installer is on the PATH.

Usage: install_with_rattler.py PREFIX PACKAGE_CACHE SPEC...
"""

import asyncio
import os
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve


async def create(prefix: Path, package_cache: Path, specs: list[str]) -> None:
    records = await solve(
        ["conda-forge"], specs, virtual_packages=VirtualPackage.detect()
    )
    await install(records, prefix, cache_dir=package_cache, show_progress=False)


if __name__ == "__main__":
    asyncio.run(create(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    # rattler's worker threads can crash an interpreter that is shutting down.
    os._exit(0)
