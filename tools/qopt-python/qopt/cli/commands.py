"""The `qopt` command: the Python API from a shell, for `.pt2` and `.onnx` files."""

import argparse
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import qopt
from qopt.analysis.sensitivity import find_writer
from qopt.cli.data_files import OnnxReader, list_files
from qopt.frontends.source import import_with_torch, is_onnx
from qopt.runtime.signature import Call

_EXAMPLES = {
    "export": "qopt export model.pt2 -o model.mlirbc",
    "compile": "qopt compile model.pt2 --calibration batches/ -o saved/\n"
    "  qopt compile model.onnx --recipe int8-dynamic -o saved/",
    "tune": "qopt tune model.pt2 --calibration batches/ --min-sqnr-db 30 -o saved/",
    "analyze": "qopt analyze model.pt2 --calibration batches/ -o analysis.html",
}


_FILES: dict[str, Any] = {"type": Path, "nargs": "+", "action": "extend", "metavar": "PATH"}


def _import_programs() -> Any:
    return import_with_torch("qopt.cli.programs", "a model whose name does not end in .onnx")


def _load_model(path: Path) -> Any:
    if not path.is_file():
        raise qopt.Error(f"'{path}' is not a file")
    return path if path.suffix.lower() == ".onnx" else _import_programs().load_program(path)


def _read_batches(model: Any, paths: Sequence[Path] | None) -> Iterator[Call] | None:
    if not paths:
        return None
    reader = OnnxReader(model) if is_onnx(model) else _import_programs().ProgramReader(model)
    return reader.read(list_files(paths))


def _export(arguments: argparse.Namespace) -> None:
    qopt.import_model(_load_model(arguments.model)).save(arguments.output)


def _quantize(job: Callable[..., Any], model: Any, arguments: argparse.Namespace) -> Any:
    batches = _read_batches(model, arguments.calibration)
    options = {key: getattr(arguments, key) for key in ("threads", "backend", "guard", "refine")}
    try:
        return job(model, None, arguments.recipe, batches, **options)
    except qopt.Error as error:
        if batches is None and "needs calibration data" in str(error):
            raise qopt.Error("this recipe needs --calibration; int8-dynamic needs none") from None
        raise


def _save(fast: qopt.CompiledModel, arguments: argparse.Namespace) -> None:
    fast.save(arguments.output, arguments.cpu)
    if arguments.save_config:
        fast.report.save_config(arguments.save_config)
    print(fast.report)


def _compile(arguments: argparse.Namespace) -> None:
    job = partial(qopt.compile, min_sqnr_db=arguments.min_sqnr_db)
    _save(_quantize(job, _load_model(arguments.model), arguments), arguments)


def _tune(arguments: argparse.Namespace) -> None:
    model = _load_model(arguments.model)
    data = _read_batches(model, arguments.data)
    job = partial(
        qopt.tune, min_sqnr_db=arguments.min_sqnr_db, data=data, max_trials=arguments.max_trials
    )
    _save(_quantize(job, model, arguments)[0], arguments)


def _analyze(arguments: argparse.Namespace) -> None:
    for path in arguments.output:
        find_writer(path)
    model = _load_model(arguments.model)
    analysis = _quantize(
        partial(qopt.analyze, data=_read_batches(model, arguments.data)), model, arguments
    )
    print(analysis)
    for path in arguments.output:
        analysis.save(path)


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

    def add_command(name: str, summary: str, run: Any, **output: Any) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, **describe(summary, name))
        command.add_argument("model", type=Path, help="an .onnx file, or one of torch.export.save")
        command.add_argument(
            "-o", "--output", type=Path, required="default" not in output, **output
        )
        command.set_defaults(run=run)
        return command

    add_command("export", "write a model as MLIR", _export, help="a .mlir or .mlirbc file")
    command = add_command("compile", "quantize a model and save it", _compile, help="a folder")
    _add_quantizing_options(command)
    _add_saving_options(command, help="the score below which the model is repaired")
    data: dict[str, Any] = _FILES | {"help": "what to measure on; by default some of calibration"}
    command = add_command("tune", "quantize a model within a budget", _tune, help="a folder")
    _add_quantizing_options(command)
    _add_saving_options(command, required=True, help="the least score of any output")
    command.add_argument("--data", **data)
    command.add_argument("--max-trials", type=int, default=48, help="how many mixes to try")
    output = {"action": "append", "default": [], "help": "an .html or .json file; may be repeated"}
    command = add_command("analyze", "find where a model loses accuracy", _analyze, **output)
    _add_quantizing_options(command)
    command.add_argument("--data", **data)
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
