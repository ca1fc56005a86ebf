"""The part that describes the node: its GPUs, its tools and its libraries."""

import argparse
import ctypes
import os
import platform
from importlib import metadata
from pathlib import Path

from bench.processes import FailedError, run
from bench.results import save

from gpu.toolkit import find_library, find_nvcc, find_program, is_emulated

PACKAGES = ("torch", "transformers", "triton", "numpy")
NVIDIA_PACKAGES = (
    "nvidia-cublas",
    "nvidia-cudnn",
    "nvidia-nccl",
    "nvidia-cuda-runtime",
)
GPU_STATE = "name,driver_version,memory.total,memory.used,power.limit,clocks.max.sm"
# From cudaDeviceAttr.
MULTIPROCESSORS, MAJOR, MINOR = 16, 75, 76


def ask(program: Path | None, *words: str) -> str | None:
    try:
        return program and run([program, *words], patience=15).strip()
    except FailedError as error:
        return f"failed: {error}"


def list_versions() -> dict[str, str | None]:
    versions = {"python": platform.python_version(), "system": platform.platform()}
    for package in metadata.distributions():
        name = (package.name or "").replace("_", "-")
        if name in PACKAGES or name.startswith(NVIDIA_PACKAGES):
            versions[name] = package.version
    versions["nvcc"] = ask(find_nvcc(), "--version")
    versions["c++"] = ask(find_program(os.environ.get("CXX", "c++")), "--version")
    for name in ("cmake", "compute-sanitizer"):
        versions[name] = ask(find_program(name), "--version")
    return versions


def describe_gpu() -> dict:
    # The emulator's runtime is already in the process.
    runtime = ctypes.CDLL(None if is_emulated() else find_library("cudart"))

    def call(function: str, *arguments: object) -> None:
        if status := getattr(runtime, function)(*arguments):
            raise SystemExit(f"there is no usable GPU: {function} gives error {status}")

    def number(function: str, *arguments: int) -> int:
        result = ctypes.c_int()
        call(function, ctypes.byref(result), *arguments)
        return result.value

    count = number("cudaGetDeviceCount")
    major, minor, multiprocessors = (
        number("cudaDeviceGetAttribute", which, 0)
        for which in (MAJOR, MINOR, MULTIPROCESSORS)
    )
    # A cudaDeviceProp starts with the name.
    properties = ctypes.create_string_buffer(4096)
    call("cudaGetDeviceProperties", properties, 0)
    if major < 8:
        raise SystemExit(
            f"the GPU is sm_{major}{minor}, and sprun needs sm_80 or newer"
        )
    return {
        "name": properties.value.decode(),
        "count": count,
        "architecture": f"sm_{major}{minor}",
        "multiprocessors": multiprocessors,
        "driver_cuda_version": number("cudaDriverGetVersion"),
        "targets": ["sm_90", "sm_80"] if major == 9 else ["sm_80"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()

    results = {"cores": len(os.sched_getaffinity(0)), "versions": list_versions()}
    if not is_emulated():
        query = f"--query-gpu={GPU_STATE}", "--format=csv"
        results["nvidia_smi"] = ask(find_program("nvidia-smi"), *query)
    save(args.json, results)
    gpu = describe_gpu()
    save(args.json, {"gpu": gpu, **results})
    print(f"{gpu['count']} x {gpu['name']}, {gpu['architecture']}")


if __name__ == "__main__":
    main()
