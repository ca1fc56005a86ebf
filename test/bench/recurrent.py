"""Qwen3.5 on the CPU, with the widths of its 0.8B model, beside transformers.

The row is one document, since transformers' delta rule ignores the borders of several.
"""

import argparse
import tempfile
from pathlib import Path

import torch
import transformers

from bench import results, whole_steps
from bench.turns import describe_cpu
from harness.programs import Workspace

QWEN35_08B = {
    "hidden_size": 1024,
    "intermediate_size": 3584,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "linear_num_value_heads": 16,
    "tie_word_embeddings": True,
}
PEERS: whole_steps.Peers = {"eager": {}, "compiled": {"compile": "inductor"}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=4, help="(4)")
    parser.add_argument("--vocabulary", type=int, default=32768, help="(32768)")
    parser.add_argument("--tokens", type=int, default=4096, help="(4096)")
    whole_steps.add_arguments(parser, PEERS)
    args = parser.parse_args()
    transformers.logging.disable_progress_bar()
    print(f"{describe_cpu()}; PyTorch {torch.__version__} in {args.peer_dtype}")
    config = transformers.Qwen3_5TextConfig(
        **QWEN35_08B, num_hidden_layers=args.layers, vocab_size=args.vocabulary
    )
    with tempfile.TemporaryDirectory() as folder:
        work = Workspace(Path(folder))
        torch.manual_seed(0)
        model = work.path("model")
        transformers.Qwen3_5ForCausalLM(config).save_pretrained(model)
        row = whole_steps.Row(work, [args.tokens], args.vocabulary)
        rates = row.compare_steps(model, PEERS, args)
    results.save(args.json, {"tokens_per_second": rates})


if __name__ == "__main__":
    main()
