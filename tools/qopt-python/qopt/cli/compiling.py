"""The commands that read a `.pt2` or an `.onnx` file."""

import argparse
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import qopt
from qopt.analysis.sensitivity import find_writer
from qopt.cli.data_files import OnnxReader, list_files
from qopt.frontends.source import import_with_torch, is_onnx
from qopt.runtime.signature import Call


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


def export(arguments: argparse.Namespace) -> None:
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


def compile(arguments: argparse.Namespace) -> None:
    job = partial(qopt.compile, min_sqnr_db=arguments.min_sqnr_db)
    _save(_quantize(job, _load_model(arguments.model), arguments), arguments)


def tune(arguments: argparse.Namespace) -> None:
    model = _load_model(arguments.model)
    data = _read_batches(model, arguments.data)
    job = partial(
        qopt.tune, min_sqnr_db=arguments.min_sqnr_db, data=data, max_trials=arguments.max_trials
    )
    _save(_quantize(job, model, arguments)[0], arguments)


def analyze(arguments: argparse.Namespace) -> None:
    for path in arguments.output:
        find_writer(path)
    model = _load_model(arguments.model)
    analysis = _quantize(
        partial(qopt.analyze, data=_read_batches(model, arguments.data)), model, arguments
    )
    print(analysis)
    for path in arguments.output:
        analysis.save(path)
