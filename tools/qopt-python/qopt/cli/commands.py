"""The `qopt` command: the Python API from a shell."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import qopt
from qopt.cli import saved
from qopt.runtime.installation import require_compiler

_EXAMPLES = {
    "export": "qopt export model.pt2 -o model.mlirbc",
    "compile": "qopt compile model.pt2 --calibration batches/ -o saved/\n"
    "  qopt compile model.onnx --recipe int8-dynamic -o saved/",
    "tune": "qopt tune model.pt2 --calibration batches/ --min-sqnr-db 30 -o saved/",
    "analyze": "qopt analyze model.pt2 --calibration batches/ -o analysis.html",
    "run": "qopt run saved/\n  qopt run saved/ image.npy -o results.npz",
    "inspect": "qopt inspect saved/",
}


_FILES: dict[str, Any] = {"type": Path, "nargs": "+", "action": "extend", "metavar": "PATH"}


def _compile_with(job: str, arguments: argparse.Namespace) -> None:
    """The other commands need no MLIR."""
    require_compiler(f"qopt {job}")
    getattr(import_module("qopt.cli.compiling"), job)(arguments)


def _add_quantizing_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("--recipe", default="int8-static", help="a name or a config file")
    command.add_argument(
        "--calibration", **_FILES, help=".npy, .npz or .pt files, or folders of them"
    )
    command.add_argument("--backend", default="xnnpack", help="a name or a backend file")
    command.add_argument("--threads", type=int, help="how many to calibrate on")
    command.add_argument(
        "--no-guard", dest="guard", action="store_false", help="round all, and repair nothing"
    )
    command.add_argument(
        "--no-refine", dest="refine", action="store_false", help="round weights as they are"
    )


def _add_saving_options(command: argparse.ArgumentParser, **floor: Any) -> None:
    command.add_argument("--min-sqnr-db", type=float, metavar="DB", **floor)
    command.add_argument("--save-config", type=Path, metavar="FILE", help="with any repair")
    command.add_argument(
        "--cpu",
        default="portable",
        help="the oldest processor to run on, such as x86-64-v3 or aarch64",
    )


def _make_parser() -> argparse.ArgumentParser:
    def describe(description: str, *commands: str) -> dict[str, Any]:
        return {
            "description": description,
            "epilog": "examples:\n  " + "\n  ".join(map(_EXAMPLES.__getitem__, commands)),
            "formatter_class": argparse.RawDescriptionHelpFormatter,
        }

    parser = argparse.ArgumentParser("qopt", **describe(str(qopt.__doc__), *_EXAMPLES))
    parser.add_argument("--version", action="version", version=f"qopt {qopt.__version__}")
    commands = parser.add_subparsers(required=True, metavar="command")

    def add_command(name: str, summary: str, **output: Any) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, **describe(summary, name))
        command.add_argument("model", type=Path, help="an .onnx file, or one of torch.export.save")
        command.add_argument(
            "-o", "--output", type=Path, required="default" not in output, **output
        )
        command.set_defaults(run=partial(_compile_with, name))
        return command

    add_command("export", "write a model as MLIR", help="a .mlir or .mlirbc file")
    command = add_command("compile", "quantize a model and save it", help="a folder")
    _add_quantizing_options(command)
    _add_saving_options(command, help="the score below which the model is repaired")
    data: dict[str, Any] = _FILES | {"help": "what to measure on; by default some of calibration"}
    command = add_command("tune", "quantize a model within a budget", help="a folder")
    _add_quantizing_options(command)
    _add_saving_options(command, required=True, help="the least score of any output")
    command.add_argument("--data", **data)
    command.add_argument("--max-trials", type=int, default=48, help="how many mixes to try")
    output = {"action": "append", "default": [], "help": "an .html or .json file; may be repeated"}
    command = add_command("analyze", "find where a model loses accuracy", **output)
    _add_quantizing_options(command)
    command.add_argument("--data", **data)

    def add_saved(name: str, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, **describe(summary, name))
        command.add_argument("model", type=Path, help="the folder of a saved model")
        command.set_defaults(run=getattr(saved, name))
        return command

    command = add_saved("run", "time a saved model")
    command.add_argument(
        "inputs",
        type=Path,
        nargs="*",
        help="an .npy file for each input, or one .npz; by default they are made up",
    )
    command.add_argument("-o", "--output", type=Path, help="an .npz file for the results")
    command.add_argument("--entry", help="the method to call")
    command.add_argument("--threads", type=int, help="how many to run on")
    command.add_argument("--runs", type=int, default=20, help="how many to time")
    command.add_argument("--profile", action="store_true", help="also time each layer")
    add_saved("inspect", "describe a saved model")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _make_parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_: print(f"qopt: warning: {text}", file=sys.stderr)
            arguments.run(arguments)
    except (qopt.Error, OSError) as error:
        print(f"qopt: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
