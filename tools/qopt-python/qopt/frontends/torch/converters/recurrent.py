"""Converters for recurrent layers and their cells."""

from typing import Any

import torch

from qopt.frontends.torch.converters.builder import Builder, Layer
from qopt.frontends.torch.converters.registry import Converter, converts
from qopt.frontends.torch.values import Value

aten = torch.ops.aten

# The `kind` of `nn.cell`, by the name of the ATen op.
KINDS = {"lstm": "lstm", "gru": "gru", "rnn_tanh": "tanh", "rnn_relu": "relu"}


def _as_list(states: Value | list[Value]) -> list[Value]:
    return states if isinstance(states, list) else [states]


def _cell_converter(kind: str) -> Converter:
    def convert(b: Builder, input: Value, hx: Any, **given: Value) -> Value | list[Value]:
        states = _as_list(hx)
        shape = (input.shape[0], given["w_ih"].shape[0])
        gates = [
            b.op("linear", x, given[f"w_{part}"], given[f"b_{part}"], shape=shape, role=role)
            for x, part, role in ((input, "ih", "input"), (states[0], "hh", "hidden"))
        ]
        _, results = b.recurrent_op("cell", [*gates, states[-1]], b.shapes(), None, {"kind": kind})
        return results if kind == "lstm" else results[0]

    return convert


def _join(b: Builder, parts: list[Value], axis: int) -> Value:
    shape = list(parts[0].shape)
    shape[axis] *= len(parts)
    return b.op("cat", *parts, shape=shape, is_helper=True, axis=axis) if parts[1:] else parts[0]


def _layer_converter(kind: str) -> Converter:
    def convert(
        b: Builder,
        input: Value,
        hx: Any,
        params: list[Value],
        num_layers: int,
        bidirectional: bool,
        batch_first: bool,
        **_: Any,
    ) -> list[Value]:
        order, directions = [1, 0, 2] if batch_first else [0, 1, 2], 1 + bidirectional
        each = len(params) // (num_layers * directions)
        x, lasts = b.permute(input, order), list[list[Value]]()
        for layer in range(num_layers):
            outputs = []
            for reverse in (False, True)[:directions]:
                states = [
                    b.reshape(b.slice(s, 0, len(lasts), 1), s.shape[1:]) for s in _as_list(hx)
                ]
                own = params[len(lasts) * each :][:each]
                name, (output, *last) = b.recurrent_op(
                    "recurrent",
                    [x, *states, *own],
                    [(x.shape[0], *states[0].shape), *(state.shape for state in states)],
                    f"l{layer}{'_reverse' * reverse}",
                    {"kind": kind, "reverse": reverse},
                )
                # Training finds the weights of the layers that the op expands into.
                b.layers.append(Layer(f"{name}.input", "linear", [x, own[0]], output))
                b.layers.append(Layer(f"{name}.hidden", "linear", [output, own[1]], output))
                b.layers.append(Layer(f"{name}.projection", "linear", [output, own[-1]], output))
                outputs.append(output)
                lasts.append([b.reshape(state, (1, *state.shape)) for state in last])
            x = _join(b, outputs, 2)
        return [
            b.permute(x, order),
            *(_join(b, list(some), 0) for some in zip(*lasts, strict=True)),
        ]

    return convert


for _name, _kind in KINDS.items():
    converts(getattr(aten, f"{_name}_cell"))(_cell_converter(_kind))
    converts(getattr(aten, _name).input)(_layer_converter(_kind))
