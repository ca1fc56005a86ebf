"""Plans with SwiGLU in their GEMMs' epilogues."""

import pytest

from harness import families
from harness.models import make_records
from harness.savings import SAVINGS
from harness.tuning import FUSED, count_launches, write_device


@pytest.mark.parametrize(
    "options",
    [
        {"mesh": "dp=1", "dtype": "bf16"},
        {"mesh": "tp=2", "overlap": 4, **SAVINGS["cheap"]},
        {"mesh": "sp=2,tp=2", "zero": 3, "overlap": 2, **SAVINGS["all"]},
    ],
    ids=str,
)
def test_loss_and_every_gradient(work, llama, options):
    device = write_device(work, "cpu", FUSED)
    launches = count_launches(llama, seq_len=64, device=device, **options)
    assert launches["matmul_swiglu"] and launches["matmul_swiglu_grad"]
    assert not launches["swiglu_grad"]
    families.check(work, llama, device=device, **options)


def test_empty_rows(work, llama):
    device = write_device(work, "cpu", FUSED)
    job = {"mesh": "dp=1", "micro_batch": 4, "device": device}
    families.check(work, llama, records=make_records([60]), **job)
