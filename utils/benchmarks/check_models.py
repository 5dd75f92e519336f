"""Compiles the eleven models of the zoo, and compares each with PyTorch at several sizes."""

import argparse
import sys
import time

import torch

import qopt
from zoo import ZOO, find_worst_db

FLOAT_FLOOR_DB = 80


def check(name: str) -> bool:
    case = ZOO[name](False)
    program = case.export()
    exact = find_worst_db(case, qopt.compile(program, recipe="fp32"))
    start = time.perf_counter()
    fast = qopt.compile(program, recipe="int8-dynamic")
    seconds = time.perf_counter() - start

    report = fast.report.to_dict()
    linears = [op for op in report["ops"] if op["kind"] in ("linear", "addmm")]
    left = [op for op in linears if op["precision"] != "int8-dynamic" or op["delegate"] is None]
    print(
        f"{name:16}{exact:8.1f}{find_worst_db(case, fast):9.1f}"
        f"{len(linears) - len(left):7} of {len(linears):<4}{report['delegates']:9}{seconds:11.1f}",
        flush=True,
    )
    for op in left:
        print(f"  {op['name']} is in {op['precision']}: {op['reason']}")
    return exact >= FLOAT_FLOOR_DB and all(op["reason"] for op in left)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(ZOO), help=", ".join(ZOO))
    names = parser.parse_args().models
    if unknown := [name for name in names if name not in ZOO]:
        parser.error(f"there is no model {unknown[0]}")
    torch.manual_seed(0)
    print(
        f"{'':16}{'fp32 dB':>8}{'int8 dB':>9}{'int8 linears':>15}{'delegates':>10}{'compile s':>10}"
    )
    if failed := [name for name in names if not check(name)]:
        sys.exit(f"error: {', '.join(failed)} fell short")


if __name__ == "__main__":
    main()
