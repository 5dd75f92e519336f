"""Runs the `python` and `bash` examples of each page in order, in one folder.

A `text` block is what the Python before it prints. An `mlir` block is an excerpt of what the
commands before it print.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from emulated import emulate
from harness import BIN, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def get_blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def assert_is_excerpt(excerpt, whole):
    """`...` stands for any text, and spacing does not count."""
    rest = "".join(whole.split())
    for piece in filter(None, "".join(excerpt.split()).split("...")):
        _, found, rest = rest.partition(piece)
        assert found, f"{piece} is missing from:\n{whole}"


@pytest.fixture
def pi(tmp_path_factory, monkeypatch):
    """`scp` and `ssh` reach a folder, whose programs run on an emulated Raspberry Pi 4."""
    tools, home = map(tmp_path_factory.mktemp, ("tools", "pi"))
    emulator = " ".join(["env -u QOPT_KERNELS -u LD_PRELOAD", *emulate("cortex-a72")])
    scripts = {
        "scp": f'cp "${{@:1:$#-1}}" {home}',
        "ssh": f'cd {home} && {emulator} "${{@:2}}"',
    }
    for name, script in scripts.items():
        (tools / name).write_text(f"#!/bin/bash\n{script}\n")
        (tools / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tools), prepend=os.pathsep)


@pytest.mark.usefixtures("pi")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda p: p.name
)
def test_examples(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for folder in (Path(sys.executable).parent, BIN):
        monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    monkeypatch.setenv("QOPT_KERNELS", "avx2")  # A report then names the same engines everywhere.
    monkeypatch.setenv("QOPT", str(BIN.parent))
    monkeypatch.setenv("QOPT_SOURCE", str(ROOT))
    for language, text in get_blocks(page):
        if language == "python":
            exec(text, {})
        elif language == "bash":
            output = subprocess.check_output(["bash", "-ec", text], text=True)
        elif language == "mlir":
            assert_is_excerpt(text, output)
        elif language == "text":
            # The last digit of an SQNR depends on the processor.
            printed, shown = (re.split(r"([\d.]+) dB", x) for x in (capsys.readouterr().out, text))
            assert printed[::2] == shown[::2]
            assert [*map(float, printed[1::2])] == pytest.approx([*map(float, shown[1::2])], abs=1)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
