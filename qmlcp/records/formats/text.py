"""Text files: their decoding, and JSON."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from qmlcp.errors import InputError


def read_text(path: Path) -> str:
    """The file as UTF-8. Outcomes are ASCII, so another encoding can only garble a title."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError("not UTF-8 text, nor an npz, npy or .mat file; save it as one of those")
    if not text or text.isspace():
        raise InputError("the file is empty")
    return text


def parse_json(text: str) -> Any:
    """Parse JSON, refusing a repeated key, whose first value would be lost."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(members := dict(pairs)) < len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise ValueError(f"the key {key!r:.40} appears twice in one object")
        return members

    try:
        return json.loads(text, object_pairs_hook=unique)
    except (ValueError, RecursionError) as error:
        raise InputError(f"truncated or invalid JSON: {error}") from error
