"""The real models that some tests use."""

import contextlib

import httpx
import pytest
from transformers.utils import cached_file

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOLLM2_BASE = "HuggingFaceTB/SmolLM2-135M"
REQUIRED_FILES = ["config.json", "model.safetensors", "tokenizer.json"]
OPTIONAL_FILES = [
    "chat_template.jinja",
    "generation_config.json",
    "merges.txt",
    "special_tokens_map.json",
    "tokenizer_config.json",
    "vocab.json",
    "vocab.txt",
]


def fetch(name):
    """Puts the model in the local cache, or skips the test.

    Like `from_pretrained`, it asks for each file by name: some mirrors of the hub
    serve files but will not list a repository.
    """
    try:
        for file in REQUIRED_FILES:
            cached_file(name, file)
    except (OSError, httpx.HTTPError) as error:
        pytest.skip(f"{name} is not cached, and cannot be downloaded: {error}")
    for file in OPTIONAL_FILES:
        with contextlib.suppress(OSError):
            cached_file(name, file)
