"""NF4 with blocks of 64, as bitsandbytes quantises a linear layer."""

import torch


def make_levels():
    """Quantiles of the normal distribution, as QLoRA's paper defines them."""
    normal, edge = torch.distributions.Normal(0, 1), 0.9677083
    above = normal.icdf(torch.linspace(edge, 0.5, 9)[:-1].double())
    below = -normal.icdf(torch.linspace(edge, 0.5, 8)[:-1].double())
    levels = torch.cat([below, torch.zeros(1), above]).sort().values
    return (levels / levels.max()).float()


def round_trip(matrix):
    levels, blocks = make_levels(), []
    for block in matrix.flatten().split(64):
        scale = block.abs().max()
        distances = (block[:, None] / scale.clamp(min=1e-38) - levels).abs()
        blocks.append(levels[distances.argmin(1)] * scale)
    return torch.cat(blocks).view(matrix.shape)


@torch.no_grad()
def quantise(model):
    """Gives the layers of a model, with no adapters yet, their dequantised weights."""
    for name, module in model.named_modules():
        if name in ("lm_head", "score"):
            continue
        if isinstance(module, torch.nn.Linear):
            module.weight.copy_(round_trip(module.weight))
        elif type(module).__name__ == "Conv1D":
            module.weight.copy_(round_trip(module.weight.T).T)
    return model
