"""The part that compares a step's loss and every gradient with transformers'.

The reference is in f32, on the CPU, and on each sequence alone.
"""

import argparse
import sys
import tempfile
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

import torch
import transformers
from bench.processes import FailedError, run
from bench.results import failed, save

from harness import decoders, experts, families, fp8, heads, recurrent, reference
from harness.models import make_records
from harness.programs import FALLBACKS, Training, flags, write_lines

GLOBAL_BATCH = 4


@dataclass(frozen=True)
class Case:
    name: str
    config: dict
    micro_batch: int
    # The longest fills a row, and all fit in one step.
    lengths: tuple[int, ...]
    family: str = "llama"
    task: str = "lm"
    options: dict = field(default_factory=dict)

    @property
    def maker(self) -> ModuleType:
        kinds = (families, decoders, experts, heads, recurrent)
        return next(kind for kind in kinds if self.family in kind.CONFIGS)

    @property
    def dtype(self) -> str:
        return str(self.options.get("dtype", "bf16"))

    def runs_on(self, target: str) -> bool:
        return self.dtype != "fp8" or target == "sm_90"

    def make_model(self, folder: Path) -> Path:
        if self.dtype == "fp8":
            return fp8.make_model(folder, self.family, self.task, **self.config)
        if self.maker is not experts:
            return self.maker.make_model(folder, self.family, self.task, **self.config)
        # Rounding would flip a router's near ties. Expert 2 gets no token.
        among = [0, 1, 3, 4, 5, 6, 7]
        return experts.make_model(folder, self.family, self.task, among, **self.config)

    def make_records(self) -> list[dict]:
        if self.task == "lm":
            return make_records(self.lengths, self.config["vocab_size"], ignored=0.3)
        return families.make_data(self.task, self.lengths)


def list_cases(small: bool) -> list[Case]:
    widths = {"vocab_size": 515, "hidden_size": 192, "intermediate_size": 328}
    lengths = (520, 333, 187, 257, 129, 64, 63, 7, 1)
    if small:
        widths = {"vocab_size": 67, "hidden_size": 48, "num_hidden_layers": 1}
        lengths = (136, 70, 41, 9, 1)
    size = "small" if small else "full"
    narrow = {"head_dim": 64, "num_attention_heads": 4, "num_key_value_heads": 2}
    wide = {"head_dim": 128, "num_attention_heads": 3, "num_key_value_heads": 1}
    tied = {"tie_word_embeddings": True}
    lean = {"recompute": "layer", "mlp_tile": 100, "offload": True}
    table = {"vocab_size": 67, "max_position_embeddings": max(lengths)}
    windowed = {
        **widths,
        **narrow,
        "sliding_window": 30,
        "num_hidden_layers": 3,
        "layer_types": None,
    }
    # Generated kernels, soft caps, and the largest heads.
    capped = {**widths, **wide, "head_dim": 256, "query_pre_attn_scalar": 2000}
    on_host = {"offload_optimizer": True}
    others = [
        Case(f"{size}-bert", {**table, "hidden_size": 128}, 1, lengths, "bert", "mlm"),
        Case(
            f"{size}-gpt2-lean",
            {**table, "n_layer": 3},
            1,
            lengths,
            "gpt2",
            options=lean,
        ),
        Case(f"{size}-mistral-dpo", windowed, 2, lengths, "ministral", "dpo", lean),
        Case(f"{size}-qwen3-reward", {**widths, **wide}, 1, lengths, "qwen3", "reward"),
        Case(f"{size}-gemma2", capped, 1, lengths, "gemma2", options=on_host),
    ]
    routed = {**widths, **narrow, "moe_intermediate_size": 136}
    # A steered router takes any experts, whatever their groups.
    routed |= {"n_group": 1, "topk_group": 1}
    mixtures = [
        Case(f"{size}-{family}-{task}", routed, rows, lengths, family, task, options)
        for family, task, rows, options in [
            ("gpt_oss", "lm", 2, {}),
            ("qwen3_moe", "lm", 1, {"recompute": "layer"}),
            ("glm4_moe", "lm", 1, {}),
            ("mixtral", "dpo", 1, {}),
        ]
    ]
    layers = {"num_hidden_layers": 2}
    state = {"linear_key_head_dim": 128, "linear_value_head_dim": 128}
    state |= recurrent.FOR_BF16
    hybrids = [
        Case(f"{size}-qwen3.5", widths | layers | state, 1, lengths, "qwen3_5_text"),
        Case(f"{size}-lfm2", widths | layers, 2, lengths, "lfm2"),
    ]
    # Heads of 256 and 512, and of 192 with values of 128.
    widest = [
        Case(
            f"{size}-{kind}",
            {"vocab_size": 67, **heads.FOR_GPUS[kind]},
            1,
            lengths,
            kind,
        )
        for kind in ("gemma4-small", "gemma4-experts", "deepseek_v3")
    ]
    # Biases, or norms, fused with RoPE. Neither a tile nor a row is a multiple of 16.
    even = {**widths, **narrow, "hidden_size": 256, "intermediate_size": 336}
    rounded = [
        Case(
            f"{size}-{kind}-fp8",
            even,
            1,
            lengths,
            kind,
            options={"dtype": "fp8", **more},
        )
        for kind, more in [("qwen2", {}), ("qwen3", lean)]
    ]
    return [
        *([] if small else hybrids + widest + rounded),
        *others[: 1 if small else None],
        *mixtures[: 1 if small else None],
        Case(f"{size}-heads-of-64", {**widths, **narrow}, 2, lengths),
        Case(f"{size}-heads-of-128", {**widths, **wide, **tied}, 1, lengths),
    ]


def compile_plans(spcc: Path, folder: Path, target: str, small: bool) -> None:
    for case in list_cases(small):
        if not case.runs_on(target):
            continue
        config = folder / f"{case.name}-config.json"
        keys = case.maker.make_config(case.family, case.task, **case.config)
        keys.to_json_file(config)
        options = flags(
            plan=folder / f"{case.name}-{target}.plan",
            seq_len=max(case.lengths),
            micro_batch=case.micro_batch,
            loss_tile=400,
            target=target,
            task=case.task,
            **case.options,
        )
        run([spcc, config, *options], patience=300)


def train(args: argparse.Namespace, model: Path, target: str) -> Training:
    out = model / target
    options = flags(
        weights=model,
        data=model / "data.jsonl",
        global_batch=GLOBAL_BATCH,
        out=out,
        save_grads=out / "gradients.safetensors",
    )
    plan = args.plans / f"{model.name}-{target}.plan"
    command = [args.programs / "bin" / "sprun", "train", plan, *options]
    output = run(command, args.patience, {"SPRUN_POISON_ARENA": "1"})
    # A step that fell back is right, and says nothing of what was to be tested.
    for line in output.splitlines():
        if any(sign in line for sign in FALLBACKS.values()):
            raise FailedError(line)
    return Training(out, output)


def check(training: Training, folder: Path, case: Case) -> dict:
    """The verdict is the harness's. The figures show how near it was."""
    model, records = families.load(folder, case.task), case.make_records()
    loss = families.compute_loss(model, case.task, records)
    loss.backward()
    expected = {name: weight.grad for name, weight in model.named_parameters()}
    result = {
        "loss": training.metrics[0]["loss"],
        "reference_loss": loss.item(),
        "tolerance": reference.TOLERANCE[case.dtype],
        "gradient_errors": reference.measure_errors(training.gradients, expected),
    }
    try:
        families.assert_step_matches(training, model, case.task, records, case.dtype)
    except AssertionError:
        return {**failed(traceback.format_exc(limit=-1)), **result}
    return {"status": "passed", **result}


def show(name: str, result: dict) -> None:
    if errors := result.get("gradient_errors"):
        print(
            f"{name}: loss {result['loss']:.5f} for {result['reference_loss']:.5f}, "
            f"largest gradient error {max(errors.values()):.1e}"
        )
    if result["status"] == "failed":
        print(f"{name} failed: {result['reason']}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, required=True)
    parser.add_argument("--plans", type=Path, required=True)
    parser.add_argument("--targets", nargs="+", required=True)
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--patience", type=float, default=30)
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()

    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)  # Other parts are using the cores.
    results = {}
    with tempfile.TemporaryDirectory() as work, ThreadPoolExecutor() as pool:
        runs = []
        for case in list_cases(args.small):
            model = case.make_model(Path(work, case.name))
            write_lines(model / "data.jsonl", case.make_records())
            for target in filter(case.runs_on, args.targets):
                future = pool.submit(train, args, model, target)
                runs.append((f"{case.name}/{target}", future, model, case))
        for name, future, model, case in runs:
            try:
                results[name] = check(future.result(), model, case)
            except FailedError as error:
                results[name] = failed(error)
            save(args.json, {"cases": results})
            show(name, results[name])
    return int(any(result["status"] == "failed" for result in results.values()))


if __name__ == "__main__":
    sys.exit(main())
