"""The models whose files earlier releases wrote. Never change one: add others beside it.

Their weights and inputs follow from formulas, since seeds may change their meaning.
"""

from typing import Any, NamedTuple

import torch
from torch import nn
from torch.export import Dim


def wave(*shape, phase=0):
    return (
        ((torch.arange(torch.Size(shape).numel()).double() ** 2 + phase).sin()).float().view(shape)
    )


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU())
        self.depthwise = nn.Conv2d(4, 4, 3, padding=1, groups=4)
        self.head = nn.Linear(4, 5)

    def forward(self, x):
        x = self.stem(x)
        return self.head((x + self.depthwise(x)).mean((2, 3)))


class Mixer(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.norm, self.down = nn.Linear(32, 6), nn.LayerNorm(6), nn.Linear(6, 3)

    def forward(self, x):
        hidden = self.norm(self.up(x))
        return {"hidden": hidden, "scores": self.down(hidden)}


class Accumulator(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)
        self.register_buffer("total", torch.ones(2, 4))

    def forward(self, x):
        return self.total.add_(self.fc(x)) * 2


class Primitives(nn.Module):
    """Version 1 wrote the ops between its layers in linalg."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(6, 6), nn.Linear(6, 3)

    def forward(self, x):
        y = self.first(x).cumsum(1).flip(0)
        return self.second(torch.where(x > 0, y.sin(), y.amax(1, keepdim=True)) + x)


class Recurrent(nn.Module):
    """Version 1 unrolled both layers, and named a value of the cell as another one is named now."""

    def __init__(self):
        super().__init__()
        self.first, self.lstm = nn.Linear(4, 4), nn.LSTM(4, 4)
        self.cell, self.head = nn.RNNCell(4, 4), nn.Linear(4, 3)

    def forward(self, x):
        steps, _ = self.lstm(self.first(x))
        return self.head(self.cell(steps[1], self.cell(steps[0])))


class Stored(NamedTuple):
    make: type
    recipe: str
    # Of the input in each run. The first is the example's.
    shapes: list[tuple[int, ...]]
    dynamic_shapes: Any = None

    def build(self):
        model = self.make().eval()
        for index, parameter in enumerate(model.parameters()):
            parameter.data = wave(*parameter.shape, phase=index) / 2
        return model

    def list_inputs(self):
        return [wave(*shape, phase=index) for index, shape in enumerate(self.shapes)]


_ROWS = ({0: Dim("rows", min=1, max=8)},)
STORED = {
    "dynamic": Stored(Residual, "int8-static", [(2, 3, 6, 6), (5, 3, 6, 6), (1, 3, 6, 6)], _ROWS),
    "int4": Stored(Mixer, "int4-dynamic", [(3, 32), (8, 32)], _ROWS),
    "state": Stored(Accumulator, "int8-dynamic", [(2, 4)] * 3),
    "primitives": Stored(Primitives, "int8-static", [(4, 6)] * 2),
}
# Only its statistics are stored.
RECURRENT = Stored(Recurrent, "int8-static", [(2, 8, 4)])
