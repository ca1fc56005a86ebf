"""The keys by which other trainers say what is trained, weighted or separate.

Each is followed or refused. To ignore one would train on other tokens than the
user meant.
"""

from .errors import RecordError, ShapeError, excerpt
from .fields import Fields, as_number, as_truth
from .notices import LeftOutError

# True means trained.
FLAGS = ("loss", "train", "training", "trainable", "loss_mask", "step_loss_mask")
# True means not trained.
INVERTED_FLAGS = ("masked",)
WEIGHTS = ("weight", "loss_scale", "loss_weight", "sample_weight")
# These train a part of a message.
DETAILS = (
    "train_detail",
    "training_detail",
    "train_details",
    "reasoning_train_detail",
    "reasoning_training_detail",
)
# False marks an undesirable answer, in KTO's data.
VERDICTS = ("label", "kto_tag")

TOKEN_MASKS = (
    "completion_mask",
    "assistant_masks",
    "assistant_tokens_mask",
    "loss_mask",
    "response_mask",
    "action_mask",
)
PACKING_KEYS = ("position_ids", "seq_lengths", "seq_lens", "cu_seqlens", "document_ids")

# Other trainers' settings, which some datasets carry in each record.
SETTINGS = (
    "train_on_inputs",
    "train_on_input",
    "train_on_prompt",
    "train_on_eos",
    "train_on_eot",
    "train_on_what",
    "roles_to_train",
    "mask_history",
    "assistant_only_loss",
    "completion_only_loss",
)

OF_TOKENS = "is followed only beside input_ids, in the task lm"
# Why each is refused, where the record's shape has not used it.
UNSUPPORTED = {
    **dict.fromkeys((*TOKEN_MASKS, *PACKING_KEYS), OF_TOKENS),
    **dict.fromkeys(
        ("weights", "loss_weights", "token_weights", "loss_scales"),
        "weights the loss, and a token store has no weights. sprun reads `weights` "
        "from JSON Lines",
    ),
    **dict.fromkeys(
        ("advantage", "advantages", "token_level_rewards"),
        "is for reinforcement learning, and every answer would be imitated alike. "
        "sprun reads `advantages` from JSON Lines, under --task rl",
    ),
    **dict.fromkeys(
        ("teacher_ids", "teacher_logprobs", "target_logprobs"),
        "is for distillation, whose records sprun reads from JSON Lines",
    ),
    **dict.fromkeys(
        SETTINGS, 'chooses what is trained. Mark turns with "weight": 0 instead'
    ),
    "mask": "means trained to some trainers, and not trained to others",
    "shift_labels": "is not supported. Give labels, aligned with input_ids",
    "margin": "is a margin between the answers, which the loss does not have",
}
# A preference's lists for each token, and the value that leaves a token out.
ANSWER_MASKS = {
    "chosen_labels": -100,
    "rejected_labels": -100,
    "prompt_attention_mask": 0,
    "chosen_attention_mask": 0,
    "rejected_attention_mask": 0,
}
MEDIA_KEYS = (
    "image",
    "images",
    "image_url",
    "image_path",
    "video",
    "videos",
    "audio",
    "audios",
)
# What a multimodal model's processor makes of those.
PROCESSED_MEDIA_KEYS = (
    "pixel_values",
    "pixel_values_videos",
    "image_sizes",
    "image_grid_thw",
    "video_grid_thw",
    "input_features",
)


def refuse(fields: Fields, key: str, reason: str) -> ShapeError:
    return ShapeError(
        f"{key} is {excerpt(fields.values[key], 30)}, which {reason}. To train without "
        f"it, give --columns {key}=unused."
    )


def read_turn_votes(fields: Fields) -> dict[str, bool]:
    """Whether each of the message's keys says that it is trained."""
    if key := next((key for key in DETAILS if fields.get(key)), None):
        raise RecordError(
            f"{fields.prefix}{key} trains a part of a turn, which is not supported. "
            "Give the text as segments."
        )
    if "mask" in fields:
        raise RecordError(
            f"{fields.prefix}mask means trained to some trainers, and not trained to "
            'others. Write "weight": 1 or 0.'
        )
    votes = {}
    for key in (*FLAGS, *INVERTED_FLAGS, *WEIGHTS, "label"):
        if key not in fields:
            continue
        truth = as_truth(value := fields.require(key))
        if truth is not None:
            votes[key] = truth != (key in INVERTED_FLAGS)
        elif key != "label":
            raise RecordError(
                f"{fields.prefix}{key} is {excerpt(value)}. A turn is trained or not, "
                "so it must be 1 or 0, or true or false."
            )
    return votes


def check_no_media(fields: Fields) -> None:
    """For a message, or a part of one."""
    for key in MEDIA_KEYS:
        if fields.values.get(key):
            raise RecordError(
                f"{fields.prefix}{key} is not text: {excerpt(fields.values[key], 30)}"
            )


def is_turn_trained(fields: Fields, role: str) -> bool:
    check_no_media(fields)
    votes = read_turn_votes(fields)
    if role == "assistant":
        return all(votes.values())
    for key in (*FLAGS, *INVERTED_FLAGS):
        if votes.get(key):
            raise RecordError(
                f"{fields.prefix}{key} asks to train a {role} message, and only the "
                "assistant's are trained. To train other text, give it as segments."
            )
    return True


def check_part(part: Fields) -> None:
    check_no_media(part)
    for key, is_trained in read_turn_votes(part).items():
        if not is_trained:
            raise RecordError(
                f"{part.prefix}{key} masks a part of a turn, which is not supported. "
                "Put the key on the message, or give the text as segments."
            )


def check_verdict(fields: Fields) -> None:
    """For a record with an answer. In plain text, a label is a class."""
    for key in VERDICTS:
        truth = as_truth(fields.values.get(key))
        if truth is False and as_number(fields.values[key]) == 0:
            raise refuse(
                fields,
                key,
                "may be a class or mark a bad answer. For that, write false",
            )
        if truth is False:
            raise LeftOutError(
                f"{key} is false, which marks an undesirable answer. To train on it "
                f"anyway, give --columns {key}=unused."
            )
        if truth:
            fields.require(key)


def is_prose(value: object) -> bool:
    return (
        isinstance(value, str)
        and not value.startswith("[")
        and as_number(value) is None
        and as_truth(value) is None
    )


def check_weight(fields: Fields, key: str) -> None:
    value = fields.values[key]
    truth, number = as_truth(value), as_number(value)
    # A record's `loss` is a measurement, and a `weight` in words is a fact.
    if truth is not None and not (key == "loss" and number is not None):
        fields.require(key)
        if truth == (key in INVERTED_FLAGS):
            raise LeftOutError(
                f"{key} is {excerpt(value)}. To train on it anyway, give --columns "
                f"{key}=unused."
            )
    elif (
        str(value).startswith("[")
        or key == "loss_scale"
        or (key in WEIGHTS and number is not None)
    ):
        raise refuse(fields, key, "weights the loss, where only 1 and 0 are supported")


def check_record(
    fields: Fields, task: str, is_answer: bool, is_multimodal: bool
) -> None:
    """Looks at the keys that the record's shape has not used."""
    ranks_answers = task in ("reward", "dpo")
    has_answer = is_answer and not ranks_answers
    # Beside plain text for a model of text, a picture is only an illustration.
    needs_media = has_answer or ranks_answers or is_multimodal
    for key in fields.unused():
        value = fields.values[key]
        if value in ([], "", "[]"):
            continue
        if key == "margin" and (not ranks_answers or as_number(value) == 0):
            continue
        if key in UNSUPPORTED:
            # A column of prose may have such a name by chance.
            if key in SETTINGS or not is_prose(value):
                raise refuse(fields, key, UNSUPPORTED[key])
        elif key in (*FLAGS, *INVERTED_FLAGS, *WEIGHTS):
            check_weight(fields, key)
        elif key == "labels" and isinstance(value, list):
            if -100 in value or (has_answer and isinstance(value[0], bool)):
                raise refuse(fields, key, OF_TOKENS)
        elif key in ANSWER_MASKS and isinstance(value, list):
            if ranks_answers and ANSWER_MASKS[key] in value:
                raise refuse(fields, key, "leaves out tokens, and all of them are used")
        elif key in PROCESSED_MEDIA_KEYS or (key in MEDIA_KEYS and needs_media):
            raise refuse(fields, key, "is not used: spdata reads only text")
    if has_answer:
        check_verdict(fields)
