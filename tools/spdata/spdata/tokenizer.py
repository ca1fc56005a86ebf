"""Loads the tokenizer, with what the user gives in place of its own."""

import json
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import constants
from huggingface_hub.file_download import repo_folder_name
from transformers import AutoTokenizer, PreTrainedTokenizerFast
from transformers.models.auto.tokenization_auto import get_tokenizer_config
from transformers.utils.hub import cached_file

from .errors import InputError, excerpt
from .options import Options
from .paths import check_tokenizer_config

Tokenizer = PreTrainedTokenizerFast

# Any tokenizer for English text can spell this.
SAMPLE = "the sea is calm at noon"
# The files that hold a vocabulary, which tokenizer_config.json does not.
VOCABULARY_FILE = re.compile(r"^tokenizer\.|vocab|\.model|tekken|tiktoken")


def list_model_files(model: str) -> list[str]:
    """The names in its folder, or else in the Hugging Face cache."""
    if os.path.isdir(model):
        return os.listdir(model)
    try:
        folder = repo_folder_name(repo_id=model, repo_type="model")
    except ValueError:
        return []
    cached = Path(constants.HF_HUB_CACHE, folder).glob("snapshots/*/*")
    return [path.name for path in cached]


def read_model_file(model: str, name: str) -> dict[str, Any]:
    """A JSON object, which is empty if the model has no such file."""
    try:
        path = Path(cached_file(model, name, local_files_only=True) or "")
        return dict(json.loads(path.read_bytes()))
    except OSError:
        return {}
    except (ValueError, TypeError) as error:
        raise InputError(f"{model}: {name} is not a JSON object: {error}") from None


def is_multimodal(tokenizer: Tokenizer) -> bool:
    return "vision_config" in read_model_file(tokenizer.name_or_path, "config.json")


def no_tokenizer(model: str, reason: str) -> InputError:
    if os.path.isdir(model):
        return InputError(
            f"{model}: {reason}. Give --tokenizer a model that has one, such as the "
            "one that this was trained from."
        )
    if list_model_files(model):
        return InputError(
            f"{model}: is in the Hugging Face cache, but {reason}. Fetch its files "
            f"with `hf download {model} --include '*.json' --include '*.jinja'`."
        )
    if model.startswith((".", "/", "~")) or model.count("/") > 1:
        return InputError(f"{model}: no such folder")
    return InputError(
        f"{model}: is not a folder, and is not in the Hugging Face cache. If it is a "
        f"hub name, fetch it with `hf download {model}`."
    )


def spells_sample(tokenizer: Tokenizer) -> bool:
    backend = tokenizer.backend_tokenizer
    tokens = backend.encode(SAMPLE, add_special_tokens=False).ids
    return bool(backend.decode(tokens).strip() == SAMPLE)


def mend(model: str, tokenizer: Tokenizer) -> Tokenizer:
    """transformers 5 rebuilds a tokenizer by the class that its config names.

    Where that class is wrong, as Llama's is for DeepSeek's byte-level vocabulary,
    the result drops every space. tokenizer.json itself is right.
    """
    if spells_sample(tokenizer):
        return tokenizer
    with suppress(Exception):
        as_saved: Tokenizer = Tokenizer.from_pretrained(model, local_files_only=True)
        if spells_sample(as_saved):
            print(
                f"spdata: note: {model}: its class, {type(tokenizer).__name__}, "
                "garbles text with this vocabulary, so tokenizer.json is used as it is",
                file=sys.stderr,
            )
            return as_saved
    unspaced, spaced = (
        tokenizer.backend_tokenizer.encode(text).ids
        for text in (SAMPLE.replace(" ", ""), SAMPLE)
    )
    if spaced == unspaced:
        print(
            f"spdata: warning: {model}: its tokenizer drops the spaces between words, "
            "so the model cannot learn to write them. Check its tokenizer.json.",
            file=sys.stderr,
        )
    return tokenizer


def load_model_tokenizer(model: str) -> Tokenizer:
    # transformers would blame the network, or make up a tokenizer with no words.
    if not any(map(VOCABULARY_FILE.search, list_model_files(model))):
        raise no_tokenizer(model, "has no tokenizer.json")
    try:
        config = get_tokenizer_config(model, local_files_only=True)
        check_tokenizer_config(model, config)
        tokenizer = AutoTokenizer.from_pretrained(
            model, local_files_only=True, trust_remote_code=False
        )
    except InputError:
        raise
    except Exception as error:
        reason = (str(error).strip() or repr(error)).splitlines()[0].rstrip(".: ")
        raise no_tokenizer(model, f"has no tokenizer that loads: {reason}") from None
    if not isinstance(tokenizer, Tokenizer) or len(tokenizer) <= len(
        tokenizer.all_special_ids
    ):
        raise no_tokenizer(model, "has no tokenizer.json")
    return tokenizer


def adopt_processor_template(model: str, tokenizer: Tokenizer) -> Tokenizer:
    """An older multimodal model may keep its chat template for its processor alone."""
    if not tokenizer.chat_template:
        stored = read_model_file(model, "chat_template.json")
        tokenizer.chat_template = stored.get("chat_template")
    return tokenizer


def read_chat_template(given: str) -> str | dict[str, str]:
    """A model may have several, such as one for tool use."""
    if "{{" in given or "{%" in given:
        return given
    if os.path.isfile(given):
        try:
            return Path(given).read_text("utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise InputError(f"{given}: cannot read it as UTF-8: {error}") from None
    if given.endswith((".jinja", ".j2", ".txt")):
        raise InputError(f"--chat-template {given}: no such file")
    tokenizer = adopt_processor_template(given, load_model_tokenizer(given))
    if not tokenizer.chat_template:
        raise InputError(f"--chat-template {given}: has no chat template")
    templates: str | dict[str, str] = tokenizer.chat_template
    return templates


def load_tokenizer(options: Options) -> tuple[Tokenizer, dict[str, object]]:
    """With the overrides: what the export must take from the store, not the model."""
    model = options.tokenizer
    if os.path.isfile(model):
        model = str(Path(model).parent)
    if os.path.isdir(model) and not any(map(VOCABULARY_FILE.search, os.listdir(model))):
        adapter = read_model_file(model, "adapter_config.json")
        model = adapter.get("base_model_name_or_path") or model
    loaded = load_model_tokenizer(model)
    tokenizer = adopt_processor_template(model, mend(model, loaded))
    overrides: dict[str, object] = {}
    if tokenizer is not loaded:
        overrides["tokenizer_class"] = True
    if options.chat_template:
        tokenizer.chat_template = read_chat_template(options.chat_template)
        overrides["chat_template"] = True
    if options.add_tokens:
        if not all(options.add_tokens):
            raise InputError("--add-tokens: has a token that is empty")
        tokenizer.add_tokens(list(options.add_tokens), special_tokens=True)
        overrides["added_tokens"] = options.add_tokens
    for name, token in (("eos", options.eos_token), ("pad", options.pad_token)):
        if token is None:
            continue
        if token not in tokenizer.get_vocab():
            raise InputError(
                f"--{name}-token {excerpt(token)} is not in the vocabulary. Its "
                f"special tokens are {excerpt(list(tokenizer.get_added_vocab()), 300)}."
                " For a new one, give --add-tokens too."
            )
        tokenizer.add_special_tokens({f"{name}_token": token})
        overrides[f"{name}_token_id"] = tokenizer.convert_tokens_to_ids(token)
    return tokenizer, overrides
