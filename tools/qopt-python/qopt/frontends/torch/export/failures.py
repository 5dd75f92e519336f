"""Says why `torch.export` fails on a model, and what to do about it."""

import re
import traceback
from pathlib import Path
from typing import Any

import torch
import torch.utils._pytree as pytree

# A cause with its remedy, after a pattern for the error, its functions and their variables' types.
_CAUSES = [
    (
        r"pack_padded_sequence|pad_packed_sequence|pack_sequence|PackedSequence",
        "it uses a packed sequence, whose shapes depend on the data. Run the recurrent layer on "
        "the padded batch instead of calling pack_padded_sequence, and mask its result by length",
    ),
    (
        r"Found <class '[\w.]*Cache'> in output",
        "it returns its cache. To generate text, use qopt.compile_generator; for one pass over a "
        "sequence, give use_cache=False",
    ),
    (
        r"Found <class '.*'> in output",
        "it returns an object that export does not know. Return tensors, in tuples, lists or "
        "dictionaries",
    ),
    (
        r"Unsupported input type|Expecting `args` to be|to be one of the following",
        "an example input is of a type that export does not know. Pass tensors, in tuples, lists "
        "or dictionaries; keep a cache within a module",
    ),
    (
        r"GuardOnDataDependentSymNode|DataDependentOutputException",
        "it branches on the values of a tensor, or on a size that follows from them. Choose with "
        "torch.where or torch.cond, or state what holds with torch._check",
    ),
    (
        r"\.numpy\(\) is not supported",
        "it turns a tensor into a NumPy array. Write that part with PyTorch's ops",
    ),
]


def _find_cause(model: torch.nn.Module, error: Exception) -> str | None:
    for path, module in model.named_modules():
        if re.match(
            r"torch\.ao\.nn\.(intrinsic\.)?quantized\.(?!reference)", type(module).__module__
        ):
            return (
                f"{f'module {path!r}' if path else 'it'} is already quantized, by torch.ao's eager "
                "or FX mode. Give qopt the float model, or one that convert_pt2e has quantized"
            )
        if isinstance(module, torch.jit.ScriptModule):
            return "it is TorchScript. Give qopt the nn.Module that was scripted or traced"
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    names = {type(value).__name__ for frame in frames for value in frame.f_locals.values()}
    names |= {frame.f_code.co_name for frame in frames}
    text = f"{type(error).__name__} {error} {' '.join(names)}"
    return next((cause for pattern, cause in _CAUSES if re.search(pattern, text)), None)


def _find_line(error: Exception) -> str:
    """The last one outside of PyTorch and qopt."""
    libraries = [Path(torch.__file__).parent, Path(__file__).parents[3]]
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.line and not any(map(Path(frame.filename).is_relative_to, libraries)):
            return f" It stops at {frame.filename}:{frame.lineno}: {frame.line}"
    return ""


def explain_failure(model: torch.nn.Module, arguments: Any, error: Exception) -> str:
    leaves = pytree.tree_leaves(arguments)
    shapes = [list(x.shape) if torch.is_tensor(x) and not x.is_nested else x for x in leaves]
    head = f"torch.export cannot trace the model on example inputs {shapes}"
    if cause := _find_cause(model, error):
        return f"{head}: {cause}.{_find_line(error)}"
    return f"{head}: {error}"
