"""What the shipped kernels compiled to, and faults planted in them."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.programs import BIN, run

BUILD = BIN.parent
MODULE = BUILD / "lib/libsprun_cuda.so"
KERNELS = {
    "ampere": ["Forward", "QueryGrad", "KeyGrad"],
    "hopper": ["Forward", "Backward"],
}
TEMPLATE_FLAGS = {"Lb0ELb0": "plain", "Lb1ELb0": "dropout", "Lb0ELb1": "soft cap"}
VARIANTS = [
    *((size, variant) for size in (64, 128) for variant in ("plain", "dropout")),
    (128, "soft cap"),
]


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


@pytest.fixture(scope="module")
def listings(functions):
    """Attention's kernels, by architecture, name, head size and variant."""
    found = {}
    for arch, function in functions:
        if name := re.match(r"\S*\d(\w+Kernel)ILi(\d+)E(Lb\dELb\d)E", function):
            found[arch, name[1], int(name[2]), TEMPLATE_FLAGS[name[3]]] = function
    return found


@pytest.mark.parametrize(("size", "variant"), VARIANTS)
@pytest.mark.parametrize(
    ("arch", "family", "instruction"),
    [
        ("sm_80", "ampere", "HMMA.16816.F32.BF16"),
        ("sm_90", "ampere", "HMMA.16816.F32.BF16"),
        ("sm_90a", "hopper", "HGMMA.64x"),
    ],
)
def test_tensor_cores_and_no_spills(listings, arch, family, instruction, size, variant):
    for kernel in KERNELS[family]:
        code = listings[arch, f"{family}{kernel}Kernel", size, variant]
        assert instruction in code
        assert not re.search(r"\b(STL|LDL)\b", code), kernel


@pytest.mark.parametrize(("size", "variant"), VARIANTS)
@pytest.mark.parametrize("kernel", KERNELS["hopper"])
def test_wgmma_is_not_serialised(listings, kernel, size, variant):
    """Where ptxas gives its notes C75xx, it waits after every single one."""
    code = listings["sm_90a", f"hopper{kernel}Kernel", size, variant]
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
    assert len(codes) == 3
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
