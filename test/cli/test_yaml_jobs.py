"""Job files in YAML and in other trainers' words."""

import json
import re

import pytest

from harness.programs import ROOT, refused, run

PROGRAMS = [["spdata"], ["spcc"], ["sprun", "train"]]
BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)
)


def write_job(work, text):
    path = work.folder / "job.yaml"
    path.write_bytes(text.encode())
    return path


def compile_job(work, llama, text):
    """The options that spcc took, as a graph records them, and what it said."""
    job = write_job(work, f"base_model: {llama}\n{text}")
    result = run("spcc", config=job, emit="graph")
    options = re.search(r'graph.options = {(.*?")}', result.stdout)[1]
    return dict(re.findall(r'"?([\w-]+)"? = "(.*?)"', options)), result.stderr


def test_a_qlora_recipe(work, llama):
    options, said = compile_job(
        work,
        llama,
        """# As axolotl has it.\r
sequence_len: 128k\r
adapter: qlora\r
load_in_4bit: true
lora_r: 8
lora_dropout: 5e-2
lora_target_modules:
  - q_proj
  - v_proj
gradient_checkpointing: true
logging_steps: 10
report_to: wandb
save_strategy: no
save_steps: 100
deepspeed:
""",
    )
    assert options == {
        "task": "lm",
        "seq-len": "131072",
        "quantize-base": "nf4",
        "lora-rank": "8",
        "lora-dropout": "0.05",
        "lora-targets": "[\\22q_proj\\22,\\22v_proj\\22]",
        "recompute": "layer",
    }
    (notice,) = said.splitlines()
    assert (
        "nothing here: logging_steps, report_to, save_steps, save_strategy." in notice
    )
    assert "sptrack" in notice


@pytest.mark.parametrize(
    ("text", "dtype"),
    [
        ("bf16: true\nfp8: true", "fp8"),
        ("fp8: true\nbf16: true", "fp8"),
        ("fp8: false\nbf16: true", "bf16"),
    ],
)
def test_fp8_goes_beside_bf16_as_in_axolotl(work, llama, text, dtype):
    options, _ = compile_job(work, llama, f"sequence_len: 32\n{text}")
    assert options.get("dtype", "bf16") == dtype


def test_keys_that_mean_something_else_are_refused_together(work):
    job = write_job(
        work,
        "per_device_train_batch_size: 4\nfp16: true\nuse_dora: true\nuse_peft: true",
    )
    said = refused("spcc", config=job)
    assert re.search(r"per_device_train_batch_size is 4: .*Write micro_batch", said)
    assert "fp16 is true: write bf16: true." in said
    assert "use_dora is true: only false is supported." in said
    assert "use_peft is true, so also write lora_rank." in said


def test_values_that_recipes_spell_out(work, llama, monkeypatch):
    monkeypatch.setenv("HOME", str(work.folder))
    text = "rank_pattern: {}\nfsdp: []\nadd_tokens: []\nr: 2\ncutoff_len: 32\n"
    text += "target_modules: '.*\\d{1,2}.*q_proj'\nreport: ~/report.json"
    options, _ = compile_job(work, llama, text)
    assert options.keys() == {"task", "seq-len", "lora-rank", "lora-targets"}
    run("spcc", config=work.folder / "job.yaml")
    assert (work.folder / "report.json").exists()


@pytest.mark.parametrize(
    ("program", "text", "said"),
    [
        ("spcc", "eval_strategy: steps\nlogging_steps: 2", "also write eval_every"),
        ("spcc", "task_type: SEQ_CLS", "also write task"),
        ("spdata", "train_on_inputs: true", "is true: only false is supported"),
        ("spdata", "dataset_text_field: body", "write columns"),
    ],
)
def test_a_key_that_would_change_the_job_is_not_passed_over(work, program, text, said):
    assert said in refused(program, config=write_job(work, text))


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda words: words[0])
@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("lr: 1\nseed: [1\n", r"job.yaml:\d: is not valid YAML"),
        ("lr: 1\nlr: 2\n", "job.yaml:2: .*lr is given twice"),
        ("lr: 1\nlearning_rate: 2\n", "is given twice"),
        ("- lr\n", "must hold one YAML document"),
        ("", "must hold one YAML document"),
        ("\ufefflearning_rat: 1\n", "Did you mean 'learning_rate'"),
        (BOMB, "over 100,000 values"),
        ("a: &a [*a]\n", "over 64 levels"),
    ],
    ids=["syntax", "repeat", "twin", "list", "empty", "typo", "aliases", "cycle"],
)
def test_a_bad_file_is_named(work, program, text, said):
    assert re.search(said, refused(*program, config=write_job(work, text)))


def test_the_manual_has_every_twin_and_each_is_an_option():
    options = json.loads((ROOT / "tools/options/options.json").read_text())
    own = [*options["spdata_only"], *(option["name"] for option in options["options"])]
    twins = json.loads((ROOT / "tools/options/recipe_keys.json").read_text())["twins"]
    manual = (ROOT / "docs/recipes.md").read_text()
    for key, option in twins.items():
        assert option.replace("_", "-") in own
        assert f"`{key.rpartition('.')[2]}`" in manual
