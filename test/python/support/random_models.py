"""Seeded random models, as plain data that can be printed, pasted and cut down."""

import random
import types
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import nn

from harness import trained

MAX_ELEMENTS, MAX_LARGE_ELEMENTS = 6000, 150_000
RECIPES = ["int8-dynamic", "int4-dynamic", "fp16-dynamic", "int8-weight-only", "fp32"]
QCONFIGS = [
    {"activation": {"type": "u8"}},
    {"activation": {"type": "u8", "range": [0, 127]}},
    {"activation": {"symmetric": True}},
    {"activation": {"observer": "min_max"}, "weight": {"granularity": "tensor"}},
    {"weight": {"type": "i4", "granularity": "channel"}},
]


class Input(NamedTuple):
    shape: tuple
    # An expression of normal noise, `x`.
    values: str = "x"
    dynamic: tuple = ()

    def draw(self, growth=0):
        shape = [max(n + growth * (dim in self.dynamic), 1) for dim, n in enumerate(self.shape)]
        return eval(self.values, {"x": torch.randn(shape)})


class Step(NamedTuple):
    """`code` reads the values numbered `operands` as `a` and `b`, and its layer as `m`."""

    code: str
    operands: tuple
    layer: str = ""
    # Changes the layer's weight, `w`. Steps with equal layers and changes share them.
    change: str = ""


@dataclass
class Case:
    """The values are numbered: first the inputs, then the results of the steps."""

    inputs: list
    steps: list
    results: list
    config: dict
    options: dict = field(default_factory=dict)
    # After the results are made, each of these changes the input `a`.
    writes: list = field(default_factory=list)


class State(nn.Module):
    """Adds to its input what it has kept of earlier ones. `how` names the way that it keeps it."""

    def __init__(self, how, width):
        super().__init__()
        self.how, self.cache = how, types.SimpleNamespace(kept=torch.rand(width))
        if how in ("attribute", "tuple"):
            self.kept = self.cache.kept if how == "attribute" else (self.cache.kept,)
        elif how != "object":
            self.register_buffer("kept", self.cache.kept)

    def forward(self, x):
        old = self.cache.kept if self.how in ("object", "shared") else self.kept
        old = old[0] if self.how == "tuple" else old
        result, new = x + old, old * 0.5 + x.reshape(-1, len(old)).mean(0).tanh()
        if self.how in ("assigned", "attribute", "tuple"):
            self.kept = (new,) if self.how == "tuple" else new
        elif self.how == "data":
            old.data = new
        elif self.how == "part":
            old[::2] = new[::2]
        else:
            old.copy_(new)
        return result


def make_layer(step):
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        layer = eval(step.layer, {"nn": nn, "trained": trained, "State": State})
        if step.change:
            eval(step.change, {"w": layer.weight, "torch": torch})
    return layer.eval()


def run_step(step, values, layer):
    operands = {name: values[index] for name, index in zip("ab", step.operands, strict=False)}
    return eval(step.code, {"F": F, "torch": torch, "m": layer, **operands})


class Model(nn.Module):
    """`disturb` takes the number and the value of each input and result, and may change it."""

    def __init__(self, case):
        super().__init__()
        self.case, self.disturb = case, lambda _, x: x
        keys = {(step.layer, step.change): step for step in case.steps if step.layer}
        self.layers = nn.ModuleList(map(make_layer, keys.values()))
        self.keys = list(keys)
        self.eval()

    def forward(self, *inputs):
        values = [self.disturb(*pair) for pair in enumerate(inputs)]
        for step in self.case.steps:
            layer = self.layers[self.keys.index(step[2:])] if step.layer else None
            values.append(self.disturb(len(values), run_step(step, values, layer)))
        results = tuple(values[index] for index in self.case.results)
        if self.case.writes:
            results = tuple(result.clone() for result in results)
        for write in self.case.writes:
            run_step(write._replace(operands=(0, 1)), [inputs[write.operands[0]], results[0]], None)
        return results


def pick_window(rng, rank, low, high):
    return tuple(rng.randint(low, high) for _ in range(rank))


def pick_conv(rng, shape):
    rank, channels = len(shape) - 2, shape[1]
    groups = rng.choice([1, 1, channels, *(n for n in (2, 3, 4) if channels % n == 0)])
    head = f"{channels}, {groups * rng.choice([1, 1, 2, 3, 8, 17])}"
    kernel, stride, padding = (pick_window(rng, rank, *ends) for ends in [(1, 4), (1, 3), (0, 2)])
    tail = f"groups={groups}, bias={rng.random() < 0.7}, dilation={rng.choice([1, 1, 1, 2])}"
    if rng.random() < 0.2:
        extra = tuple(map(rng.randrange, stride))
        return f"nn.ConvTranspose{rank}d({head}, {kernel}, {stride}, {padding}, {extra}, {tail})"
    if rng.random() < 0.4:
        return f"nn.Conv{rank}d({head}, {kernel}, padding='same', {tail})"
    return f"nn.Conv{rank}d({head}, {kernel}, {stride}, {padding}, {tail})"


def pick_layer(rng, shape):
    """The code, and the layer."""
    width = rng.choice([shape[-1], shape[-1], 1, 3, 17, 32, 64])
    linear = f"nn.Linear({shape[-1]}, {width}, {rng.random() < 0.7})"
    choices = [
        *[("m(a)", linear)] * 3,
        ("a @ m.weight.T", linear),
        ("torch.addmm(m.bias, a.flatten(0, -2), m.weight.T, beta=0.5, alpha=-2)", linear),
        ("m(a)", f"nn.{rng.choice(['LayerNorm', 'RMSNorm'])}({shape[-1]}, 1e-3)"),
        ("a * m.weight + m.bias", f"nn.LayerNorm({shape[-1]})"),
    ]
    if 3 <= len(shape) <= 5:
        choices += [("m(a)", pick_conv(rng, shape))] * 6
    if 2 <= len(shape) <= 4:
        choices += [("m(a)", f"trained(nn.BatchNorm{max(len(shape) - 2, 1)}d({shape[1]}))")] * 2
    return rng.choice(choices)


def pick_change(rng):
    changes = ["w.zero_()", "w[::2].zero_()", "w[::2].mul_(1e-6)", "w[0].mul_(200)", "w.abs_()"]
    return rng.choice(changes) if rng.random() < 0.25 else ""


def pick_activation(rng, _):
    names = ["relu", "relu", "relu6", "hardswish", "hardsigmoid", "silu", "gelu", "elu", "tanh"]
    return rng.choice(
        [
            *(f"F.{name}(a)" for name in [*names, "sigmoid", "leaky_relu", "softplus", "mish"]),
            "F.gelu(a, approximate='tanh')",
            "a.clamp(0.25, 2)",
            "a.clamp(max=-0.1)",
            "(a * 1).relu_()",
            *("a.abs()", "-a", "a.square()", "(a.abs() + 1).log()", "(a * a + 1).rsqrt()"),
            f"a {rng.choice('+-*/')} {rng.choice([0.5, -3, 1e-3, 40])}",
        ]
    )


def pick_branch(rng, shape):
    n = f"a.shape[{rng.randrange(len(shape))}]"
    tests = ["{} == 1", "{} > 1", "{} % 2 != 0", "{} / 2 > 2", "round({} / 2) == 2", "{} // 3 != 1"]
    tests += ["int((3 - {}) / 2) < 0", "a.numel() > {}"]
    return rng.choice(
        [
            *[f"a * 2 if {rng.choice(tests).format(n)} else a + 1"] * 4,
            "a.squeeze().softmax(0)",
            "a[..., -2:]",
            f"a * torch.sym_int((4 - {n}) / 2)",
        ]
    )


def pick_non_finite(rng, _):
    return rng.choice(
        [
            "a.nan_to_num(0.5, 2, -2)",
            "((a - 1) / 3).clamp(-2, 2).nan_to_num()",
            "a.masked_fill(a.isnan(), 0)",
            "(a + torch.full_like(a, -torch.inf).triu(1)).softmax(-1)",
            "torch.where(a.isfinite(), a * 2, 0)",
        ]
    )


def pick_long_reduction(rng, _):
    return rng.choice(
        [
            *("a.flatten(2).mean(2)", "a.mean((2, 3))", "a.mean()[None]", "a.mean((0, 2, 3))"),
            *("a.flatten(1).sum(1)", "a.flatten(2).cumsum(2)", "a.flatten(2).softmax(2)"),
            *("a.flatten(2).var(2)", "F.adaptive_avg_pool2d(a, 1)", "a.flatten(2).amax(2)"),
        ]
    )


def pick_write(rng, inputs):
    codes = ["a.mul_(0.5)", "a.add_(b.mean())", "a[..., :1].fill_(2)", "a[0].sub_(b.amax())"]
    codes += ["a.copy_(a.flip(-1))", "a.relu_()", "a.data.mul_(3)"]
    return Step(rng.choice(codes), (rng.randrange(len(inputs)),))


def pick_binary(rng, shape):
    return rng.choice(
        [
            *("a + b", "a + b", "a + b", "a - b", "a * b", "(a + b).relu()", "a * b.sigmoid()"),
            *("torch.add(a, b, alpha=-2)", "a / (b.abs() + 1)", "a.maximum(b)", "a.minimum(b)"),
            *("a @ b.mT", "F.scaled_dot_product_attention(a.tanh(), b.tanh(), b)"),
            "F.scaled_dot_product_attention(a.tanh(), b.tanh(), b, is_causal=True)",
            f"torch.cat([a, b], {rng.randrange(len(shape))})",
            f"torch.cat([b, a, a], {rng.randrange(len(shape))})",
            f"torch.stack([a, b], {rng.randrange(len(shape))})",
        ]
    )


def pick_pool(rng, shape):
    rank = len(shape) - 2
    kernel, stride, padding = (pick_window(rng, rank, *ends) for ends in [(1, 4), (1, 3), (0, 1)])
    window = f"{kernel}, {stride}, {padding}, ceil_mode={rng.random() < 0.3}"
    size, mode = pick_window(rng, rank, 1, 9), rng.choice(["bilinear", "bilinear", "nearest"])
    return rng.choice(
        [
            f"F.max_pool{rank}d(a, {window})",
            f"F.avg_pool{rank}d(a, {window}, count_include_pad={rng.random() < 0.5})",
            f"F.adaptive_avg_pool{rank}d(a, {rng.choice([1, 1, 2, 3])})",
            f"F.interpolate(a, {size}, mode='{mode}')",
            f"F.interpolate(a, scale_factor=2, mode='{mode}')",
        ]
    )


def pick_along_dims(rng, shape):
    rank = len(shape)
    dim, dims = rng.randrange(rank), rng.sample(range(rank), rng.randint(1, rank))
    before, start = ":, " * dim, rng.randrange(shape[dim])
    return rng.choice(
        [
            *(f"a.{name}({dims}, {rng.random() < 0.6})" for name in ("mean", "sum", "amax")),
            *(f"a.{name}({dim})" for name in ("softmax", "log_softmax", "cumsum", "flip")),
            *(f"a.{name}({dim})" for name in ("flatten", "unsqueeze", "squeeze")),
            f"a.permute({rng.sample(range(rank), rank)})",
            f"a.transpose({dim}, -1)",
            f"a.unflatten({dim}, ({rng.choice([2, 3])}, -1))",
            f"a[{before}{start}:{rng.choice(['', -1])}:{rng.choice([1, 1, 2])}]",
            f"a[{before}{start}]",
            f"a.chunk(2, {dim})[-1]",
            f"F.pad(a, {pick_window(rng, 2 * rng.randint(1, rank), 0, 2)}, value={start / 2})",
            f"F.pad(a, {pick_window(rng, 2 * (rank - 2), 0, 2)}, 'replicate')",
            f"a.unsqueeze({dim}).expand({'-1, ' * dim}2, {'-1, ' * (rank - dim)})",
        ]
    )


def pick_step(rng, values):
    first = max(rng.randrange(len(values) + 6) % len(values), len(values) - rng.choice([1, 1, 9]))
    shape = values[first].shape
    if shape.numel() > MAX_ELEMENTS and len(shape) == 4 and rng.random() < 0.4:
        return Step(pick_long_reduction(rng, shape), (first,))
    if rng.random() < 0.04:
        ways = ["buffer", "assigned", "attribute", "tuple", "data", "part", "object", "shared"]
        return Step("m(a)", (first,), f"State({rng.choice(ways)!r}, {shape[-1]})")
    if rng.random() < 0.35:
        code, layer = pick_layer(rng, shape)
        return Step(code, (first,), layer, pick_change(rng))
    picks = [pick_activation, pick_binary, pick_pool, pick_along_dims, pick_branch, pick_non_finite]
    pick = rng.choices(picks, [5, 7, 4, 5, 1.5, 1])[0]
    operands = (first, rng.randrange(len(values))) if pick is pick_binary else (first,)
    return Step(pick(rng, shape), operands)


def pick_input(rng):
    rank = rng.choice([1, 2, 2, 3, 3, 4, 4, 4, 4, 5])
    shape = (rng.randint(1, 3), *(rng.choice([1, 2, 3, 4, 5, 8, 9]) for _ in range(rank - 1)))
    if rank < 4 and rng.random() < 0.4:
        shape = (*shape[:-1], rng.choice([16, 32, 33, 64]))
    if rng.random() < 0.06:
        shape = (rng.randint(1, 2), rng.randint(1, 3), rng.randint(65, 140), rng.randint(65, 140))
    odd = ["x * 0", "x * 0 + 3", "x * 1e-5", "x * 300", "x.abs()", "x - 20", "x**5", "x.round()"]
    dynamic = [dim for dim, size in enumerate(shape) if size > 1 and rng.random() < 0.7]
    return Input(
        shape,
        rng.choice(odd) if rng.random() < 0.25 else "x",
        tuple(dynamic) if rng.random() < 0.35 else (),
    )


def pick_settings(rng):
    """The config, and the options of `qopt.convert`."""

    def pick_qconfig():
        return rng.choice(rng.choice([["int8-static"], ["int8-static"], RECIPES, QCONFIGS]))

    config = {"global": pick_qconfig()}
    if rng.random() < 0.3:
        config["object_type"] = {rng.choice(["Linear", "Conv2d", "cat"]): pick_qconfig()}
    options = {
        "scope": "gemm",
        "per_op": True,
        "force_fp32_dynamic_linear": True,
        "precisions": ["static", "fp32"],
        "guard": False,
        "refine": False,
        "threads": 3,
    }
    return config, {key: value for key, value in options.items() if rng.random() < 0.12}


def is_sound(x, inputs):
    is_large = any(torch.Size(given.shape).numel() > MAX_ELEMENTS for given in inputs)
    limit = MAX_LARGE_ELEMENTS if is_large else MAX_ELEMENTS
    return 0 < x.numel() <= limit and 0 < x.dim() < 8 and bool(x.abs().max() < 1e8)


def is_too_costly(step, values):
    """Along a dimension of many thousands, these take gigabytes."""
    multiplies = "Linear" in step.layer or "@" in step.code or "attention" in step.code
    return multiplies and any(max(values[index].shape) > 1000 for index in step.operands)


def generate(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    inputs = [pick_input(rng)]
    while rng.random() < 0.25:
        other, alike = pick_input(rng), pick_input(rng)._replace(shape=inputs[0].shape)
        dynamic = tuple(dim for dim in alike.dynamic if dim < len(alike.shape))
        inputs.append(rng.choice([other, alike._replace(dynamic=dynamic)]))
    values, steps, count = [given.draw() for given in inputs], [], rng.randint(1, 14)
    while len(steps) < count:
        try:
            step = pick_step(rng, values)
            if is_too_costly(step, values):
                continue
            result = run_step(step, values, make_layer(step) if step.layer else None)
        except (RuntimeError, ValueError, IndexError, AttributeError, TypeError, SyntaxError):
            continue  # The op does not take these shapes.
        if is_sound(result, inputs):
            steps.append(step)
            values.append(result)
    used = {index for step in steps for index in step.operands}
    results = [i for i in range(len(values)) if i not in used or rng.random() < 0.1]
    writes = [pick_write(rng, inputs) for _ in range(rng.choices(range(3), [17, 2, 1])[0])]
    return Case(inputs, steps, results, *pick_settings(rng), writes)


def without_step(case, index, stand_in):
    """Its users read the value `stand_in`."""
    gone = len(case.inputs) + index

    def renumber(values):
        return [stand_in if value == gone else value - (value > gone) for value in values]

    steps = [step._replace(operands=tuple(renumber(step.operands))) for step in case.steps]
    del steps[index]
    return replace(case, steps=steps, results=renumber(case.results))


def list_simpler_cases(case):
    """Not all of them are valid."""
    if len(case.results) > 1:
        yield from (replace(case, results=[result]) for result in case.results)
    for index, step in reversed(list(enumerate(case.steps))):
        yield from (without_step(case, index, operand) for operand in set(step.operands))
    for index, step in enumerate(case.steps):
        if step.change:
            steps = [*case.steps[:index], step._replace(change=""), *case.steps[index + 1 :]]
            yield replace(case, steps=steps)
    for index in range(len(case.writes)):
        yield replace(case, writes=case.writes[:index] + case.writes[index + 1 :])
    for plain in ({"values": "x"}, {"dynamic": ()}):
        if (inputs := [given._replace(**plain) for given in case.inputs]) != case.inputs:
            yield replace(case, inputs=inputs)
    for key in case.options:
        yield replace(case, options={k: v for k, v in case.options.items() if k != key})
    if len(case.config) > 1:
        yield replace(case, config={"global": case.config["global"]})
