"""What a compile did, as text and as data."""

import json
import os
import pathlib
from typing import Any

from qopt.runtime._native import Error
from qopt.runtime.arguments import Path, encode_path


class Report:
    """What became of each op. Print it for a summary."""

    def __init__(self, text: str, data: str) -> None:
        self._text, self._json = text, data

    def to_dict(self) -> dict[str, Any]:
        """The `delegates`, a row for each of the `ops` and `outputs`, and any `repair`."""
        result: dict[str, Any] = json.loads(self._json)
        return result

    def save_config(self, path: Path) -> None:
        """Writes the config, with any repair, that compiles the source model to this one."""
        config = self.to_dict().get("config")
        if config is None:
            raise Error("this model was saved without its config")
        text = json.dumps(config, indent=2, ensure_ascii=False) + "\n"
        try:
            pathlib.Path(os.fsdecode(encode_path(path))).write_text(text, "utf-8")
        except OSError as error:
            raise Error(f"cannot write '{path}': {error.strerror}") from None

    def __repr__(self) -> str:
        return self._text
