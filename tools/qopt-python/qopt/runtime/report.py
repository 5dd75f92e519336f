"""What a compile did, as text and as data."""

import json
from typing import Any


class Report:
    """What became of each op. Print it for a summary."""

    def __init__(self, text: str, data: str) -> None:
        self._text, self._json = text, data

    def to_dict(self) -> dict[str, Any]:
        """The number of `delegates`, a row for each of the `ops`, and the SQNR of the `outputs`."""
        result: dict[str, Any] = json.loads(self._json)
        return result

    def __repr__(self) -> str:
        return self._text
