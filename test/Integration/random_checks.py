"""Holds each stage of compiling a random model to PyTorch, or to the stage before it.

Run as a program, it checks a range of seeds, and cuts each failure down to a small case.
"""

import argparse
import collections
import contextlib
import copy
import dataclasses
import faulthandler
import gc
import sys
import warnings
from pathlib import Path

import torch
from torch.export import Dim

import qopt
from emulated import PROCESSORS, Emulator
from qopt._native import Mode
from qopt.compiler.conversion import Conversion
from qopt.compiler.stages import _read_options
from qopt.frontends.torch.source.snapshot import Snapshot
from random_models import Model, generate, list_simpler_cases

# Of the greatest magnitude in a tensor: what float kernels may be off by, and one step of 7 bits.
FLOAT_NOISE, STEP = 2e-6, 1 / 64


class WrongResultError(Exception):
    """Its first argument is the stage."""


class UnfitError(Exception):
    """The case tests nothing: PyTorch refuses it, or qopt does so with a documented reason."""


def find_errors(expected, actual):
    """The greatest for each result, over all batches."""
    for want, got in zip(expected, actual, strict=True):
        if [x.shape for x in want] != [x.shape for x in got]:
            raise WrongResultError("shapes", want, got)
    errors = [
        [(x.double() - y).abs().max().nan_to_num(torch.inf) for x, y in zip(want, got, strict=True)]
        for want, got in zip(expected, actual, strict=True)
    ]
    return torch.tensor(errors).amax(0)


def call(model, batch):
    """The results, and then the inputs as the call leaves them."""
    inputs = [x.clone() for x in batch]
    return (*model(*inputs), *inputs)


def make_in_float64(case):
    model = Model(case)
    # Unlike `double`, this finds plain attributes too, and keeps shared tensors shared.
    for _, tensor in Snapshot(model).tensors:
        tensor.data = tensor.double() if tensor.is_floating_point() else tensor
    return model


class Oracle:
    """PyTorch in float64. It tells how far the results move when every value is a little off."""

    def __init__(self, case, batches):
        self._model = make_in_float64(case)
        self._batches = [[x.double() for x in batch] for batch in batches]
        self._magnitudes = collections.defaultdict(float)
        self.results = self._run(self._record)
        if not all(magnitude < 1e12 for magnitude in self._magnitudes.values()):
            raise UnfitError("its values overflow")

    def _record(self, index, x):
        greatest = float(x.abs().max().nan_to_num(torch.inf))
        self._magnitudes[index] = max(self._magnitudes[index], greatest, 1e-20)
        return x

    def _run(self, disturb):
        model = copy.deepcopy(self._model)
        model.disturb = disturb
        return [call(model, batch) for batch in self._batches]

    def get_tolerance(self, share, floor=0.0):
        """Each value is off by `share` of its greatest magnitude, plus `floor`."""

        def disturbed(noise):
            return self._run(lambda i, x: x + noise(x) * (share * self._magnitudes[i] + floor))

        noises = [torch.randn_like, torch.randn_like, torch.ones_like, lambda x: -x.sign()]
        errors = [find_errors(self.results, disturbed(noise)) for noise in noises]
        # What is written to an input is rounded too.
        own = find_errors(self.results, [[x * (1 + share) for x in xs] for xs in self.results])
        return torch.stack([*errors, own]).amax(0)


def runs_in_pytorch(case, batch):
    try:
        return all(x.numel() for x in call(Model(case), batch))
    except (RuntimeError, ValueError, IndexError):
        return False


def prepare(case, example):
    if not runs_in_pytorch(case, example):
        raise UnfitError("PyTorch cannot run it")
    shapes = (tuple(dict.fromkeys(given.dynamic, Dim.AUTO) for given in case.inputs),)
    threads = case.options.get("threads", 1)
    try:
        return qopt.prepare(Model(case), example, case.config, None, shapes, threads)
    except qopt.Error as error:
        if str(error).startswith("torch.export cannot"):
            raise UnfitError("PyTorch cannot export it") from error
        is_dynamic = any(given.dynamic for given in case.inputs)
        if (is_dynamic and "dynamic size" in str(error)) or "the fused ops" in str(error):
            raise UnfitError(str(error).rpartition(": ")[2]) from error
        raise


def draw_other_sizes(case, prepared):
    """Batches that qopt takes. It may refuse only what export does, and a size of 1."""
    if not any(given.dynamic for given in case.inputs):
        return
    executable = prepared._graph.compile(Mode.AS_IT_STANDS, 1)
    for growth in (3, 1, -1, -1000):
        batch = tuple(given.draw(growth) for given in case.inputs)
        if not runs_in_pytorch(case, batch):
            continue
        try:
            executable.run([x.numpy() for x in batch])
        except qopt.Error as error:
            is_one = any(
                x.shape[d] == 1 for x, y in zip(batch, case.inputs, strict=True) for d in y.dynamic
            )
            with contextlib.suppress(AssertionError, RuntimeError, ValueError):
                call(prepared._source.programs[0].module(), batch)
                if not is_one:
                    raise WrongResultError("refused a size", error) from None
            continue
        yield batch


def check_non_finite(case, batch, run):
    """Where PyTorch gives NaN, qopt gives no ordinary number."""
    for value in (torch.nan, torch.inf, -torch.inf):
        inputs = [x.clone() for x in batch]
        inputs[0].view(-1)[torch.randint(inputs[0].numel(), ())] = value
        expected = call(make_in_float64(case), [x.double() for x in inputs])
        try:
            (actual,) = run([inputs])
        except qopt.Error as error:
            if "cannot compute with" not in str(error) or "input 'inputs_0'" not in str(error):
                raise
            continue
        if any((x.isnan() & y.isfinite()).any() for x, y in zip(expected, actual, strict=True)):
            raise WrongResultError("lost NaN", value)


def read_conversion(options):
    partition = {"scope": "all", "precisions": None, "per_op": 0, "force_fp32_dynamic_linear": 0}
    partition = _read_options(*(options.get(*item) for item in partition.items()))
    return Conversion(partition, options.get("guard", True), options.get("refine", True))


def check(case, arms=()):
    torch.manual_seed(0)
    batches = [tuple(given.draw() for given in case.inputs) for _ in range(3)]
    prepared = prepare(case, batches[0])
    batches += draw_other_sizes(case, prepared)
    oracle = Oracle(case, batches)
    exactly = 8 * oracle.get_tolerance(FLOAT_NOISE, 1e-7)

    def compare(stage, expected, actual, tolerance):
        if not ((errors := find_errors(expected, actual)) <= tolerance).all():
            raise WrongResultError(stage, errors.tolist(), tolerance.tolist())
        return errors

    def load(graph, mode, arm=None):
        fast = qopt.CompiledModel(
            graph.compile(mode, prepared._threads), prepared._name_signatures(), None
        )
        fast = arm.take(fast, prepared._threads) if arm else fast

        def run(batches):
            fast.reset()
            return [call(fast, batch) for batch in batches]

        return run

    def run(graph, mode):
        return load(graph, mode)(batches)

    compare("prepared", oracle.results, [call(prepared, batch) for batch in batches], exactly)
    conversion = read_conversion(case.options)
    graph, refined = conversion.start(prepared, prepared._threads).convert()
    # Compensated weights of 4 bits are rounded already.
    if not prepared._compensation._entries:
        compare("refined", oracle.results, run(refined, Mode.REFERENCE), exactly)

    reference, step = run(graph, Mode.REFERENCE), oracle.get_tolerance(STEP)
    rounding = find_errors(oracle.results, reference)
    if is_promised_accuracy(case):
        compare("converted", oracle.results, reference, 8 * step + exactly)
    graph.partition(conversion.partition)
    for arm in (None, *arms):
        delegated, stage = load(graph, Mode.AS_IT_STANDS, arm), "on Arm" if arm else "delegated"
        try:
            actual = delegated(batches)
        except qopt.Error as error:
            has_divisor = any("rsqrt" in step.code or " / " in step.code for step in case.steps)
            if has_divisor and not conversion.guard and "cannot compute with" in str(error):
                raise UnfitError("without the guard, a divisor rounds to zero") from error
            raise
        compare(stage, reference, actual, 2 * (rounding + step) + exactly)
        check_non_finite(case, batches[0], delegated)
    check_floor(case, batches, oracle, exactly)


def check_floor(case, batches, oracle, exactly):
    """Under a plain recipe, no model ends below the floor."""
    recipe = case.config.get("global")
    recipe = recipe if isinstance(recipe, str) else "int8-static"
    plain = dataclasses.replace(case, config={"global": recipe})
    prepared = prepare(plain, batches[0]).calibrate(batches)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        scores = [row["score_db"] for row in qopt.convert(prepared).report.to_dict()["outputs"]]
    # A result that is zero but for rounding has no signal, so it scores low even in float.
    sizes = find_errors(oracle.results, [[x * 0 for x in xs] for xs in oracle.results])
    scores = [db for db, counts in zip(scores, sizes > exactly, strict=False) if counts]
    if min(scores, default=15) < (5 if "int4" in recipe else 15):
        raise WrongResultError("below the floor", recipe, scores)


def is_promised_accuracy(case):
    """Without the guard, or with coarse weights, small values may well vanish."""
    coarse = any(word in str(case.config) for word in ("int4", "i4", "tensor"))
    return case.options.get("guard", True) and not coarse


def find_failure(case, arms=()):
    """The kind of failure, and its details; or None."""
    try:
        check(case, arms)
    except UnfitError:
        raise
    except WrongResultError as error:
        return error.args[0], error.args[1:]
    except Exception as error:
        return type(error).__name__, error
    return None


def shrink(case, kind, arms=()):
    """Takes simpler cases for as long as one fails in the same way."""
    for simpler in list_simpler_cases(case):
        try:
            failure = find_failure(simpler, arms)
        except UnfitError:
            continue
        if failure and failure[0] == kind:
            return shrink(simpler, kind, arms)
    return case


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--progress", type=Path, help="names the current seed, in case of a crash")
    parser.add_argument("--arm", action="store_true", help="run on emulated Arm processors too")
    arguments = parser.parse_args()
    arms = [Emulator(name) for name in PROCESSORS if arguments.arm]
    faulthandler.enable()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    outcomes = collections.Counter()
    for seed in range(arguments.first, arguments.first + arguments.count):
        if arguments.progress:
            arguments.progress.write_text(f"{seed}\n")
        case = generate(seed)
        try:
            failure = find_failure(case, arms)
        except UnfitError as error:
            outcomes[f"not checked: {error}"] += 1
            continue
        outcomes["failed" if failure else "passed"] += 1
        if seed == arguments.first:
            gc.freeze()  # PyTorch has now made the objects that every collection would visit.
        if failure:
            small = shrink(case, failure[0], arms)
            print(f"seed {seed}: {find_failure(small, arms)}\n  {small}", flush=True)
    gc.unfreeze()
    print(*(f"{count:6} {outcome}" for outcome, count in outcomes.most_common()), sep="\n")
    sys.exit(1 if outcomes["failed"] else 0)


if __name__ == "__main__":
    main()
