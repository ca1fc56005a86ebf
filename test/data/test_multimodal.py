"""Text for a multimodal model."""

import json

import pytest

from harness.programs import run
from harness.text import CHATML, VOCABULARY, make_tokenizer, read_store, spdata
from harness.wrappers import CONFIGS, make_wrapper


@pytest.fixture(scope="module")
def wrapper(tmp_path_factory):
    """Only its processor has a chat template."""
    text = CONFIGS["qwen3_vl"]["text_config"] | {"vocab_size": VOCABULARY}
    folder = make_wrapper(
        tmp_path_factory.mktemp("wrapper"), "qwen3_vl", text_config=text
    )
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": CHATML}))
    (folder / "preprocessor_config.json").write_text("{}")
    return make_tokenizer(folder, template=None)


def test_a_caption_needs_its_image_only_for_a_model_that_sees(work, model, wrapper):
    data = work.data([{"text": "A cat.", "image": "cat.png"}])
    spdata(data, "--tokenizer", model, "-o", "-")
    _, said = spdata(data, "--tokenizer", wrapper, "-o", "-", status=2)
    assert "spdata reads only text" in said
    spdata(data, "--tokenizer", wrapper, "-o", "-", "--columns", "image=unused")


def test_a_chat_takes_the_processors_template(work, model, wrapper):
    turns = [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}]
    data, ours, plain = work.data([{"messages": turns}]), work.path("a"), work.path("b")
    spdata(data, "--tokenizer", wrapper, "-o", ours)
    spdata(data, "--tokenizer", model, "-o", plain)
    assert read_store(ours) == read_store(plain)

    out = work.path("out")
    run("sprun", "train", work.compile(wrapper), data=ours, out=out)
    assert (out / "chat_template.jinja").read_text() == CHATML
    assert (out / "preprocessor_config.json").read_text() == "{}"
