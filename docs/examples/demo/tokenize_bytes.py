"""Prints a record for each paragraph of some text files, with bytes as tokens."""

import json
import sys
from pathlib import Path


def main(paths: list[str]) -> None:
    for path in paths:
        for paragraph in Path(path).read_bytes().split(b"\n\n"):
            if paragraph.strip():
                print(json.dumps({"input_ids": list(paragraph)}))


if __name__ == "__main__":
    main(sys.argv[1:])
