"""The commands of an installed wheel that stand for its native tools."""

import os
import signal
import sys
from functools import partial
from pathlib import Path


def _become(name: str) -> None:
    # Python ignores these, and the tool would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    tool = Path(__file__).parents[1] / "bin" / name
    os.execv(tool, [name, *sys.argv[1:]])


opt = partial(_become, "qopt-opt")
run = partial(_become, "qopt-run")
compile = partial(_become, "qopt-compile")
