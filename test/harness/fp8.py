"""The rounding of --dtype fp8, in PyTorch, and a layer that shows it exactly."""

import torch
from safetensors.torch import load_file, save_file
from torch.nn.functional import cross_entropy

from harness import decoders, families, reference
from harness.models import make_records
from harness.programs import ROOT

# A rank's part of each is a multiple of 16 under tp=2.
WIDTHS = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
}
EVERY_LAYER = ("proj", "q_norm")


def make_model(folder, family="llama", task="lm", damped=EVERY_LAYER, **overrides):
    """The usual test models magnify rounding, so the `damped` weights are smaller.

    Without that, FP8 puts gradients 0.3 to 1 away in PyTorch too.
    """
    maker = decoders if family in decoders.CONFIGS else families
    maker.make_model(folder, family, task, **(WIDTHS | overrides))
    weights = load_file(folder / "model.safetensors")
    for name, weight in weights.items():
        if name.removesuffix(".weight").endswith(damped):
            weight *= 0.35
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


def to_codes(matrix):
    return matrix.to(torch.float8_e4m3fn).float()


def to_bf16(matrix):
    return matrix.bfloat16().float()


def round_rows(matrix):
    """The codes, and the exponent of each row's scale."""
    largest = matrix.abs().amax(1, keepdim=True).clamp(min=2**-50)
    exponents = (largest / 448).log2().ceil()
    return to_codes(matrix / exponents.exp2()), exponents


def widen(codes, exponents):
    return codes * exponents.exp2()


def find_input_gradient(dy, weight):
    codes, exponents = round_rows(weight)
    shared = to_codes(widen(codes, exponents - exponents.max()))
    return widen(*round_rows(dy)) @ widen(shared, exponents.max())


def find_weight_gradient(dy, x):
    (left, own), (right, other) = round_rows(dy), round_rows(x)
    largest = (own + other).max()
    halves = (largest - own - other) / 2
    left, right = widen(left, -halves.ceil()), widen(right, -halves.floor())
    return to_codes(left).T @ to_codes(right) * largest.exp2()


def check_one_layer(work, gpu=None, **options):
    """Rows differ in size by powers of two, and their elements reach subnormals."""
    torch.manual_seed(0)

    def draw(rows, columns):
        sizes = torch.randn(rows, 1).exp2() * torch.randn(rows, columns).mul(2).exp2()
        return to_bf16(torch.randn(rows, columns) * sizes / columns**0.5)

    table, weight, head = draw(67, 48), draw(80, 48), draw(67, 80) / 8
    file = work.path("weights.safetensors")
    save_file({"table": table, "weight": weight, "head": head}, file)
    records = make_records([61])
    graph = ROOT / "test/Inputs/one-linear.mlir"
    plan = work.compile(graph, seq_len=61, dtype="fp8", **options)
    training = work.train(plan, records, weights=file, gpu=gpu)

    ids = torch.tensor(records[0]["input_ids"])
    x = table[ids[:-1]]
    y = to_bf16(widen(*round_rows(x)) @ widen(*round_rows(weight)).T)
    logits = to_bf16(y @ head.T).requires_grad_()
    loss = cross_entropy(logits, ids[1:])
    loss.backward()
    dlogits = to_bf16(logits.grad)
    dy = to_bf16(dlogits @ head)
    dx = to_bf16(find_input_gradient(dy, weight))
    expected = {
        "table": torch.zeros_like(table).index_add(0, ids[:-1], dx),
        "weight": find_weight_gradient(dy, x),
        "head": dlogits.T @ y,
    }
    assert abs(training.metrics[0]["loss"] / loss.item() - 1) < 1e-4
    # Without the rounding, a gradient would be 3e-2 away.
    reference.assert_tensors_close(training.gradients, expected, 3e-3)
