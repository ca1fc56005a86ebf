"""What the shipped kernels compiled to, and faults planted in them."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.programs import BIN, run

BUILD = BIN.parent
MODULE = BUILD / "lib/libsprun_cuda.so"
# The variants that each kernel of attention is built in: plain and with dropout for
# each head size, with a soft cap from 128 on, and DeepSeek's. The other
# algorithms than 0 are plain, for two sizes.
ATTENTION = {
    "ampere(Forward|QueryGrad|KeyGrad)Kernel": 3 * (2 + 3 + 3 + 1),
    "sliced(Forward|QueryGrad|KeyGrad)Kernel": 3 * 3,
    "fiveProductsKernel": 2,
    "hopperPackedKernel": 2,
    "hopperForwardKernel": 2 + 3 + 3 + 1,
    "hopperBackwardKernel": 2 + 3,
    "hopperWideBackwardKernel": 2 * (3 + 1),
}
ON_HOPPER = [name for name in ATTENTION if name.startswith("hopper")]


@pytest.fixture(scope="module")
def functions():
    """Each kernel's architecture and machine code, which starts with its name."""
    cache = (BUILD / "CMakeCache.txt").read_text()
    tools = Path(re.search(r"CUTLASS_INCLUDE_DIR:\w+=(.*)", cache)[1]).parent / "bin"
    text = subprocess.check_output(
        [tools / "cuobjdump", "-sass", MODULE], text=True, env={"PATH": tools}
    )
    return [
        (section.split(maxsplit=1)[0], function)
        for section in text.split("code for ")[1:]
        for function in section.split("Function : ")[1:]
    ]


@pytest.mark.parametrize("name", ATTENTION)
def test_tensor_cores_and_no_spills(functions, name):
    is_hopper = name in ON_HOPPER
    for arch in ["sm_90a"] if is_hopper else ["sm_80", "sm_90"]:
        codes = find_code(functions, arch, name)
        assert len(codes) == ATTENTION[name]
        for code in codes:
            assert ("HGMMA.64x" if is_hopper else "HMMA.16816.F32.BF16") in code
            assert not re.search(r"\b(STL|LDL)\b", code), code.split(maxsplit=1)[0]


@pytest.mark.parametrize("name", ON_HOPPER)
def test_wgmma_is_not_serialised(functions, name):
    """Where ptxas gives its notes C75xx, it waits after every single one."""
    codes = find_code(functions, "sm_90a", name)
    assert codes
    for code in codes:
        assert code.count("HGMMA") >= 4 * code.count("WARPGROUP.DEPBAR")


SPILL_OR_ATOMIC = re.compile(r"\s(STL|LDL|ATOM[GS]?|REDG?)\b")


def find_code(functions, arch, name):
    return [
        code for own, code in functions if own == arch and re.match(rf"\S*{name}", code)
    ]


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
@pytest.mark.parametrize(
    "name",
    [
        "topKKernel",
        "sortByExpertKernel",
        "countChoicesKernel",
        r"mapKernel\S*(Take|Combine)",
        "usedRowsKernel",
        "combineGradKernel",
        "plainProductKernel",
        "groupedBiasGradKernel",
    ],
)
def test_experts_have_no_spills_and_no_atomics(functions, arch, name):
    codes = find_code(functions, arch, name)
    assert codes
    assert not any(SPILL_OR_ATOMIC.search(code) for code in codes)


@pytest.mark.parametrize(
    ("arch", "family", "instructions"),
    [
        ("sm_80", "ampere", ["HMMA.16816.F32.BF16", "LDGSTS"]),
        ("sm_90", "ampere", ["HMMA.16816.F32.BF16", "LDGSTS"]),
        ("sm_90a", "hopper", ["HGMMA.64x256x16", "UTMALDG"]),
    ],
)
def test_grouped_gemms_use_tensor_cores(functions, arch, family, instructions):
    codes = find_code(functions, arch, f"{family}ProductKernel")
    # The experts' three, and two with SwiGLU.
    assert len(codes) == 5
    for code in codes:
        assert all(instruction in code for instruction in instructions)
        assert not SPILL_OR_ATOMIC.search(code)
        # A wait in the loop and one after it. More would be serialised wgmma.
        assert code.count("WARPGROUP.DEPBAR") <= 2


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
@pytest.mark.parametrize(("name", "count"), [("shortConv", 3), ("deltaRule", 5)])
def test_recurrent_kernels_have_no_spills_and_no_atomics(functions, arch, name, count):
    codes = find_code(functions, arch, rf"{name}[A-Za-z]*Kernel")
    assert len(codes) == count
    for code in codes:
        assert not SPILL_OR_ATOMIC.search(code), code.split(maxsplit=1)[0]
        assert name == "shortConv" or "HMMA.16816.F32.BF16" in code


# Each edit keeps the length of the PTX, so the module around it stays whole.
FAULTS = {
    "a dropped barrier": (
        "sm_80",
        rb"(cp\.async\.wait_group 0;\s*(?://[^\n]*\s*)*)(bar\.sync\s+0;)",
        lambda match: match[1] + b" " * len(match[2]),
        "race at shared address",
    ),
    "an early cp.async wait": (
        "sm_80",
        rb"cp\.async\.wait_group 0;",
        b"cp.async.wait_group 1;",
        "after the write by `cp.async",
    ),
    "a read past a tail": (
        "sm_80",
        rb"(selp\.b32\s+%r\d+, 16,) 0,",
        rb"\g<1>16,",
        "is out of bounds",
    ),
    "a missing proxy fence": (
        "sm_90",
        rb"fence\.proxy\.async\.shared::cta;",
        lambda match: b" " * len(match[0]),
        "no fence.proxy.async follows",
    ),
    "an early wgmma wait": (
        "sm_90",
        rb"wgmma\.wait_group\.sync\.aligned 1;",
        b"wgmma.wait_group.sync.aligned 2;",
        "still in flight",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_attention_is_caught(tmp_path, fault):
    target, pattern, replacement, said = FAULTS[fault]
    planted, count = re.subn(pattern, replacement, MODULE.read_bytes())
    assert count > 0
    for folder in ("lib", "test"):
        (tmp_path / folder).mkdir()
    (tmp_path / "lib" / MODULE.name).write_bytes(planted)
    result = run(
        shutil.copy(BUILD / "test/unit-tests", tmp_path / "test"),
        "--gtest_filter=*AttentionInBidirectionalDocuments*",
        gpu={},
        env={"SPRUN_TEST_TARGETS": target},
        status=1,
    )
    assert said in result.stderr
