"""Results as JSON, written so that a run that is cut off keeps what it has."""

import json
from pathlib import Path


def save(path: Path | None, results: object) -> None:
    if path is None:
        return
    # JSON has no NaN, so those become null.
    strict = json.loads(json.dumps(results), parse_constant=lambda _: None)
    draft = path.with_name(path.name + ".part")
    draft.write_text(json.dumps(strict, indent=1) + "\n")
    draft.replace(path)


def failed(error: object) -> dict:
    return {"status": "failed", "reason": str(error)}


def skipped(reason: object) -> dict:
    return {"status": "skipped", "reason": str(reason)}
