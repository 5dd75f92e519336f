"""CI's check of the layers finds each kind of fault."""

import subprocess
import sys

import pytest

from harness import ROOT

PACKAGE = "tools/qopt-python/qopt"


def check(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    command = [sys.executable, ROOT / ".ci/layers.py", root]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (bool(result.stdout), "")
    return result.stdout


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("lib/Quantization/Prepare/A.cpp", '#include "qopt/Dialect/XNN/IR/XNNOps.h"'),
        ("lib/Quantization/Prepare/A.cpp", '#include "Import/Raising.h"'),
        ("lib/Conversion/A.cpp", '#include "../Partition/B.h"'),
        ("include/qopt/Dialect/NN/IR/A.td", 'include "qopt/Dialect/Plan/IR/PlanOps.td"'),
        ("lib/Runtime/Core/A.cpp", "#include <xnnpack.h>"),
        ("lib/Runtime/Xnnpack/A.cpp", '#include "llvm/ADT/ArrayRef.h"'),
        ("include/qopt/Target/Quirks.h", '#include "llvm/ADT/ArrayRef.h"'),
        (f"{PACKAGE}/runtime/a.py", "import torch"),
        (f"{PACKAGE}/runtime/a.py", "from qopt import _native"),
        (f"{PACKAGE}/frontends/torch/a.py", "from ...compiler import stages"),
        (f"{PACKAGE}/compiler/a.py", "def f():\n    import qopt.analysis.tuning"),
    ],
)
def test_what_points_up_is_refused(name, line, tmp_path):
    assert check(tmp_path, {"lib/Partition/B.h": ""}) == ""
    printed = check(tmp_path, {name: line})
    assert printed.startswith(f"error: {name} ")
    assert printed.endswith("may not use\n")


def test_new_and_crowded_folders_are_refused(tmp_path):
    crowd = {f"lib/Support/{i}{suffix}": "" for i in range(21) for suffix in (".h", ".cpp")}
    assert check(tmp_path, {"lib/Misc/A.cpp": "", **crowd}).splitlines() == [
        "error: lib/Misc/A.cpp is in no layer",
        "error: lib/Support has 21 source files, above 20; split it",
    ]
