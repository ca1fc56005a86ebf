"""The real model that some tests use."""

import httpx
import pytest
from huggingface_hub import snapshot_download

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def fetch(name):
    """The model's folder in the local cache, or a skip."""
    try:
        return snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.*"])
    except (OSError, httpx.HTTPError) as error:
        pytest.skip(f"the hub cannot be reached, and {name} is not cached: {error}")
