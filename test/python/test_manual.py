"""Runs the `python` and `bash` examples of each page in order, in one folder."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import BIN

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def get_blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda p: p.name
)
def test_examples(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(BIN), prepend=os.pathsep)
    monkeypatch.setenv("QOPT", str(BIN.parent))
    monkeypatch.setenv("QOPT_SOURCE", str(ROOT))
    for language, text in get_blocks(page):
        if language == "python":
            exec(text, {})
        elif language == "bash":
            subprocess.run(["bash", "-ec", text], check=True)
        elif language == "text":
            assert capsys.readouterr().out == text


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
