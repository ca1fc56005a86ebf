"""Loads the tokenizer, with what the user gives in place of its own."""

import os
from pathlib import Path

from transformers import AutoTokenizer, PreTrainedTokenizerFast
from transformers.models.auto.tokenization_auto import get_tokenizer_config

from .errors import InputError, excerpt
from .options import Options
from .paths import check_tokenizer_config

Tokenizer = PreTrainedTokenizerFast


def load_model_tokenizer(model: str) -> Tokenizer:
    if os.path.isfile(model):
        model = str(Path(model).parent)
    try:
        config = get_tokenizer_config(model, local_files_only=True)
        check_tokenizer_config(model, config)
        tokenizer = AutoTokenizer.from_pretrained(
            model, local_files_only=True, trust_remote_code=False
        )
    except InputError:
        raise
    except Exception as error:
        if not os.path.isdir(model):
            raise InputError(
                f"{model}: is not a folder, and is not in the Hugging Face cache. If "
                f"it is a hub name, fetch it with `hf download {model}`."
            ) from None
        reason = str(error).strip().splitlines()[0]
        raise InputError(f"{model}: has no tokenizer that loads: {reason}") from None
    # For a folder with a config alone, transformers makes up an empty one.
    if not isinstance(tokenizer, Tokenizer) or len(tokenizer) <= len(
        tokenizer.all_special_ids
    ):
        raise InputError(f"{model}: has no tokenizer.json")
    return tokenizer


def read_chat_template(given: str) -> str:
    if "{{" in given or "{%" in given:
        return given
    if os.path.isfile(given):
        try:
            return Path(given).read_text("utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise InputError(f"{given}: cannot read it as UTF-8: {error}") from None
    if given.endswith((".jinja", ".j2", ".txt")):
        raise InputError(f"--chat-template {given}: no such file")
    tokenizer = load_model_tokenizer(given)
    if not tokenizer.chat_template:
        raise InputError(f"--chat-template {given}: has no chat template")
    return tokenizer.get_chat_template()


def load_tokenizer(options: Options) -> Tokenizer:
    tokenizer = load_model_tokenizer(options.tokenizer)
    if options.chat_template:
        tokenizer.chat_template = read_chat_template(options.chat_template)
    for name, token in (("eos", options.eos_token), ("pad", options.pad_token)):
        if token is None:
            continue
        # A new token would need a row that the model's embedding does not have.
        if token not in tokenizer.get_vocab():
            raise InputError(
                f"--{name}-token {excerpt(token)} is not in the vocabulary. Its "
                f"special tokens are {excerpt(list(tokenizer.get_added_vocab()), 300)}."
            )
        tokenizer.add_special_tokens({f"{name}_token": token})
    return tokenizer


def describe_overrides(options: Options, tokenizer: Tokenizer) -> dict[str, object]:
    """What the export must take from the store, and not from the model."""
    overrides: dict[str, object] = {}
    if options.chat_template:
        overrides["chat_template"] = True
    if options.eos_token:
        overrides["eos_token_id"] = tokenizer.eos_token_id
    if options.pad_token:
        overrides["pad_token_id"] = tokenizer.pad_token_id
    return overrides
