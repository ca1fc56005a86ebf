"""Makes the fuzzers' working folder: their seeds, and the files that they read.

Usage: seeds.py BIN FOLDER
"""

import json
import shutil
import struct
import subprocess
import sys
from pathlib import Path

from spdata.records import Preference, Sequence, ids
from spdata.store import StoreWriter

HERE = Path(__file__).resolve().parent
STORED = HERE.parent / "formats/1"
SEPARATOR = b"\n~~~~\n"

SIZES = {
    "vocab_size": 12,
    "hidden_size": 4,
    "intermediate_size": 4,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "pad_token_id": 0,
}
LLAMA = {**SIZES, "model_type": "llama", "num_key_value_heads": 2, "head_dim": 2}
MISTRAL = {**LLAMA, "model_type": "mistral", "sliding_window": 4}
GPT2 = {**SIZES, "model_type": "gpt2", "n_inner": 4, "n_positions": 12}
BERT = {
    **SIZES,
    "model_type": "bert",
    "type_vocab_size": 2,
    "max_position_embeddings": 12,
}
TASKS = ["lm", "reward", "dpo", "mlm", "classify"]

# In the order in which feedKernels chooses them.
DATA_PLANS = {
    "lm": (LLAMA, "lm", "--mesh dp=2,sp=2 --zero 3"),
    "reward": (LLAMA, "reward", "--mesh sp=2"),
    "dpo": (LLAMA, "dpo", "--micro-batch 2"),
    "mlm": (BERT, "mlm", ""),
    "classify": (BERT, "classify", "--mesh sp=2"),
    "gpt2": (GPT2, "lm", "--mesh tp=2"),
    "window": (MISTRAL, "lm", "--recompute layer --offload"),
    "dpo-window": (MISTRAL, "dpo", ""),
}
OTHER_PLANS = {
    "lora": (LLAMA, "lm", "--lora-rank 2 --rope-theta 500"),
    "gpu": ({**LLAMA, "head_dim": 8}, "lm", "--target sm_90"),
}

SHORT, LONG = ids([1, 2, 3]), ids([4, 5, 6, 7, 8] * 4)
PREFERENCES = [
    Preference(SHORT, [SHORT, LONG[:2]]),
    Preference(LONG[:6], [LONG[:5], SHORT, LONG[:4], SHORT[:1]]),
    Preference(LONG, [LONG, SHORT]),
]
RECORDS = {
    "lm": [
        Sequence(LONG),
        Sequence(SHORT, labels=ids([-100, 2, 3])),
        *(
            Sequence(SHORT, causal=causal, startend_row_indices=ids([bounds] * 3))
            for causal, bounds in [
                (True, [3]),
                (True, [2, 3]),
                (False, [3, 0]),
                (False, [2, 3, 0, 1]),
            ]
        ),
    ],
    "reward": PREFERENCES,
    "dpo": PREFERENCES,
    "mlm": [Sequence(LONG), Sequence(SHORT, SHORT, token_type_ids=ids([0, 1, 1]))],
    "classify": [Sequence(LONG, label=0), Sequence(SHORT, None, SHORT // 2, label=1)],
}
TOKENIZER = {
    "tokenizer.json": {
        "model": {"vocab": {"[PAD]": 0, "a": 1, "b": 2}},
        "added_tokens": [{"id": 3, "content": "[MASK]"}],
    },
    "tokenizer_config.json": {"mask_token": {"content": "[MASK]"}, "pad_token": "b"},
}
SCALINGS = [
    {"type": "linear", "factor": 2},
    {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4},
    {"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 8},
    {"rope_type": "yarn", "factor": 2, "beta_fast": 9, "beta_slow": 2, "mscale": 1},
]


def as_bytes(content):
    return content if isinstance(content, bytes) else json.dumps(content).encode()


def split_safetensors(path):
    whole = path.read_bytes()
    end = 8 + struct.unpack_from("<Q", whole)[0]
    return whole[8:end], whole[end:]


class Folder:
    def __init__(self, programs, root):
        self.programs, self.root = programs, root
        self.seed_count = 0

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(as_bytes(content))

    def seed(self, target, choice, *parts):
        """In the form that the harness's Parts reads."""
        self.seed_count += 1
        content = SEPARATOR.join([bytes([choice]), *map(as_bytes, parts)])
        self.write(f"seeds/{target}/{self.seed_count}", content)

    def run(self, command):
        program, *words = command.split()
        subprocess.run(
            [self.programs / program, *words],
            cwd=self.root,
            check=True,
            stdout=subprocess.DEVNULL,
        )

    def compile(self, name, config, options):
        self.write(f"plans/{name}.json", config)
        self.run(f"spcc plans/{name}.json -o plans/{name}.plan --seq-len 16 {options}")

    def export(self, name, config, options="", weights="--init random"):
        """The folder that one step on one rank gives."""
        self.compile("export", config, options)
        self.run(
            f"sprun train plans/export.plan {weights} --data records/lm.jsonl "
            f"--steps 1 --threads 1 --out exports/{name}"
        )
        return self.root / "exports" / name


def make_plans(folder):
    for name, (config, task, options) in (DATA_PLANS | OTHER_PLANS).items():
        folder.compile(name, config, f"--task {task} {options}")
    folder.write("bigram.mlir", (HERE / "Inputs/bigram.mlir").read_bytes())
    for number, options in enumerate(["", "--mesh dp=2,tp=2 --zero 3"]):
        folder.run(f"spcc bigram.mlir -o plans/{number}.plan --seq-len 8 {options}")
    folder.write("plans/stored.plan", (STORED / "job.plan").read_bytes())
    for plan in (folder.root / "plans").glob("*.plan"):
        folder.write(f"seeds/plan/{plan.stem}", plan.read_bytes()[:-8])


def make_data(folder):
    for name, content in TOKENIZER.items():
        folder.write(f"tokenizer/{name}", content)
        folder.write(f"store/tokenizer/{name}", content)
    for choice, (_, task, _) in enumerate(DATA_PLANS.values()):
        lines = [as_bytes(record.to_json()) for record in RECORDS[task]]
        folder.write(f"records/{task}.jsonl", b"\n".join(lines))
        folder.seed("record", choice, *lines)
        extras = {"attention_mask": [1], "completion_mask": [1], "token_type_ids": None}
        folder.seed("record", choice, RECORDS[task][0].to_json() | extras)

        store = StoreWriter(str(folder.root / f"stores/{choice}"), task)
        for record in RECORDS[task]:
            store.add(record)
        overrides = {"eos_token_id": 2, "pad_token_id": 0}
        store.commit(Path.mkdir, {"name": "a", "overrides": overrides}, ["no", "yes"])
        store.close()
        folder.seed(
            "store",
            choice,
            (store.folder / "manifest.json").read_bytes(),
            *split_safetensors(store.folder / "shard-00000.safetensors"),
            *TOKENIZER.values(),
        )


def make_weights(folder):
    gpt2 = folder.export("gpt2", {**GPT2, "torch_dtype": "float16"})
    folder.write("models/single/config.json", GPT2)
    folder.seed("safetensors", 0, (gpt2 / "model.safetensors").read_bytes())
    folder.seed("safetensors", 1, *split_safetensors(gpt2 / "model.safetensors"))

    llama = folder.export("llama", {**LLAMA, "torch_dtype": "bfloat16"})
    folder.write("models/sharded/config.json", LLAMA)
    index = {"weight_map": dict.fromkeys("ab", "shard.safetensors")}
    parts = split_safetensors(llama / "model.safetensors")
    folder.seed("safetensors", 2, *parts, index)

    adapter = folder.export(
        "adapter", LLAMA, OTHER_PLANS["lora"][2], "--weights exports/llama"
    )
    shutil.copytree(adapter, folder.root / "models/adapter")
    parts = split_safetensors(adapter / "adapter_model.safetensors")
    folder.seed("safetensors", 3, *parts)


def make_checkpoint(folder):
    folder.compile("stored-alone", (STORED / "model.json").read_bytes(), "")
    step = "checkpoints/step-00000002"
    for file in (STORED / "run" / step).iterdir():
        folder.write(f"{step}/{file.name}", file.read_bytes())
    header, data = split_safetensors(folder.root / step / "rank-00000.safetensors")
    folder.write("rank-data", data)
    manifest = (folder.root / step / "manifest.json").read_bytes()
    for choice in range(3):
        folder.seed("manifest", choice, manifest, header)


def make_configs(folder):
    (folder.root / "input/adapter").mkdir(parents=True)
    qwen = {**MISTRAL, "use_sliding_window": True, "max_window_layers": 0}
    labels = {"id2label": {"0": "a", "1": "b"}, "classifier_dropout": 0.5}
    for config, task in [
        *((config, task) for config, task, _ in DATA_PLANS.values()),
        *(({**LLAMA, "rope_scaling": rope}, "lm") for rope in SCALINGS),
        ({**LLAMA, "rope_parameters": {"rope_theta": 100}, "dtype": "float16"}, "lm"),
        ({**LLAMA, "eos_token_id": [0, 2], "tie_word_embeddings": True}, "reward"),
        ({**qwen, "model_type": "qwen2"}, "lm"),
        ({**qwen, "model_type": "qwen3", "layer_types": ["full_attention"]}, "lm"),
        ({**GPT2, "activation_function": "relu", "attn_pdrop": 0.5}, "lm"),
        ({**BERT, **labels, "num_labels": 3, "layer_norm_eps": 0.1}, "classify"),
    ]:
        folder.seed("config", TASKS.index(task), config)
    adapter = folder.root / "exports/adapter"
    names = ["model_config.json", "adapter_config.json"]
    folder.seed("config", 0, *((adapter / name).read_bytes() for name in names))


def main(programs, root):
    shutil.rmtree(root, ignore_errors=True)
    folder = Folder(programs, root)
    for make in (make_plans, make_data, make_weights, make_checkpoint, make_configs):
        make(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())
