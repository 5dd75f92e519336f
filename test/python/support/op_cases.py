"""A small model for each op, by where it runs. Many tests go through all of them."""

import torch
import torch.nn.functional as F
from torch import nn

from harness import Net, function, trained

IMAGE = (2, 6, 9, 11)


def layer(make, *shapes):
    return lambda: (make().eval(), shapes or (IMAGE,))


def call(body, *shapes):
    return lambda: (function(body), shapes or (IMAGE,))


def weighted(body, *shapes, input=IMAGE):
    """`body` gets the input, and then a parameter of each shape."""

    def make():
        weights = nn.ParameterList(torch.rand(shape) - 0.5 for shape in shapes)
        return Net(lambda m, x: body(x, *m.weights), weights=weights), (input,)

    return make


def shared(body, *shapes):
    """For an op that is quantized only after another. Multiplying by 1 loses nothing."""
    return call(lambda x: body((x * 1).reshape(x.shape[0], -1).reshape(x.shape)), *shapes)


# XNNPACK runs these in int8.
INT8 = {
    "conv": layer(lambda: nn.Conv2d(6, 8, 3, padding=1)),
    "conv_1x1_no_bias": layer(lambda: nn.Conv2d(6, 17, 1, bias=False)),
    "conv_uneven": layer(lambda: nn.Conv2d(6, 5, (2, 3), (2, 1), (0, 2), (1, 2))),
    "conv_same_even_kernel": layer(lambda: nn.Conv2d(6, 4, (4, 2), padding="same")),
    "conv_grouped": layer(lambda: nn.Conv2d(6, 9, 3, groups=3)),
    "conv_depthwise": layer(lambda: nn.Conv2d(6, 6, 3, 2, 1, groups=6)),
    "conv_depthwise_7x7": layer(lambda: nn.Conv2d(6, 6, 7, padding=3, groups=6)),
    "conv_depthwise_1x1": layer(lambda: nn.Conv2d(6, 6, 1, groups=6)),
    "conv_depthwise_multiplier": layer(lambda: nn.Conv2d(6, 12, 3, groups=6)),
    "conv_1d": layer(lambda: nn.Conv1d(3, 5, 4, 2, 3), (2, 3, 17)),
    "conv_norm": layer(lambda: nn.Sequential(nn.Conv2d(6, 8, 3), trained(nn.BatchNorm2d(8)))),
    "conv_relu": layer(lambda: nn.Sequential(nn.Conv2d(6, 8, 3, padding=1), nn.ReLU(True))),
    "conv_relu6": layer(lambda: nn.Sequential(nn.Conv2d(6, 8, 3, padding=1), nn.ReLU6())),
    "conv_hardtanh": layer(lambda: nn.Sequential(nn.Conv2d(6, 8, 3), nn.Hardtanh(0.2, 0.5))),
    "conv_transposed": layer(lambda: nn.ConvTranspose2d(6, 6, 3, 2, 1, output_padding=1)),
    "conv_transposed_grouped": layer(lambda: nn.ConvTranspose2d(6, 9, (2, 3), groups=3)),
    "conv_transposed_1d": layer(lambda: nn.ConvTranspose1d(3, 5, 4, 3, bias=False), (2, 3, 17)),
    "conv_transposed_norm_relu": layer(
        lambda: nn.Sequential(
            nn.ConvTranspose2d(6, 4, 2, 2, groups=2), trained(nn.BatchNorm2d(4)), nn.ReLU()
        )
    ),
    "mm": weighted(lambda x, w: x @ w, (11, 7)),
    "mm_transposed": weighted(lambda x, w: (x @ w.t()).relu(), (7, 11)),
    "addmm": weighted(lambda x, w, b: torch.addmm(b, x, w), (11, 7), (1, 7), input=(5, 11)),
    "addmm_scaled": weighted(
        lambda x, w, b: torch.addmm(b, x, w.t(), alpha=-2, beta=0.5), (7, 11), (7,), input=(5, 11)
    ),
    "addmm_without_bias": weighted(
        lambda x, w, b: torch.addmm(b * torch.nan, x, w, beta=0), (11, 7), (7,), input=(5, 11)
    ),
    "addmm_between_reshapes": weighted(
        lambda x, w, b: torch.addmm(b, x.view(-1, 11), w).view(2, 6, 9, 7), (11, 7), (7,)
    ),
    "sigmoid": call(torch.sigmoid),
    "tanh": call(torch.tanh),
    "gelu": call(F.gelu),
    "gelu_tanh": call(lambda x: F.gelu(x, approximate="tanh")),
    "silu": call(F.silu),
    "hardswish": call(F.hardswish),
    "hardsigmoid": call(F.hardsigmoid),
    "leaky_relu": call(lambda x: F.leaky_relu(x, 0.2)),
    "elu": call(lambda x: F.elu(x, 0.7)),
    "linear": layer(lambda: nn.Linear(33, 7), (5, 33)),
    "linear_rank_1": layer(lambda: nn.Linear(33, 70, bias=False), (33,)),
    "linear_rank_4": layer(lambda: nn.Sequential(nn.Linear(11, 7), nn.ReLU())),
    "linear_norm": layer(
        lambda: nn.Sequential(nn.Linear(9, 7), trained(nn.BatchNorm1d(7))), (5, 9)
    ),
    "add": call(torch.add, IMAGE, IMAGE),
    "add_relu": call(lambda x, y: (x + y).relu(), IMAGE, IMAGE),
    "add_clamp": call(lambda x, y: (x + y).clamp(0.5, 2), IMAGE, IMAGE),
    "add_broadcast": call(torch.add, (6, 1, 11), (2, 1, 9, 1)),
    "add_scalar": call(lambda x: x + 3),
    "add_itself": call(lambda x: x + x),
    "sub": call(torch.sub, (11,), IMAGE),
    "sub_from_scalar": call(lambda x: 1 - x),
    "mul": call(torch.mul, IMAGE, (6, 1, 1)),
    "global_avg_pool": layer(lambda: nn.AdaptiveAvgPool2d(1)),
    "mean_inner": call(lambda x: x.mean((-1, -2))),
    "mean_outer": call(lambda x: x.mean((0, 2), keepdim=True)),
    "relu": shared(F.relu),
    "relu6": shared(lambda x: F.relu6(x).clamp(max=1.5)),
    "max_pool": shared(lambda x: F.max_pool2d(x, 3, 2, 1)),
    "max_pool_ceil": shared(lambda x: F.max_pool2d(x, 2, ceil_mode=True)),
    "max_pool_dilated": shared(lambda x: F.max_pool2d(x, (2, 3), 1, dilation=2)),
    "max_pool_1d": shared(lambda x: F.max_pool1d(x, 3, 2, 1), (2, 3, 17)),
    "adaptive_max_pool": shared(lambda x: F.adaptive_max_pool2d(x, (3, 1))),
    "adaptive_max_pool_1d": shared(lambda x: F.adaptive_max_pool1d(x, 4), (2, 3, 16)),
    "cat": shared(lambda x: torch.cat([x, x.relu(), x], 1)),
    "cat_of_many": shared(lambda x: torch.cat(x.split(1, -1)[::-1], 2)),
    "stack": shared(lambda x: torch.stack(x.unbind(1), -1)),
    "pad": shared(lambda x: F.pad(x, (1, 2, 0, 3), value=0.5)),
    "pad_and_crop": shared(lambda x: F.pad(x, (-1, 2, 0, -3, 1, 0))),
    "slice": shared(lambda x: x[1:, -4:, :100, 3]),
    "resize": shared(lambda x: F.interpolate(x, scale_factor=2, mode="bilinear")),
    "resize_down": shared(lambda x: F.interpolate(x, (4, 1), mode="bilinear")),
    "resize_corners": shared(
        lambda x: F.interpolate(x, (13, 5), mode="bilinear", align_corners=True)
    ),
    "flatten": shared(lambda x: x.flatten(1)),
    "permute": shared(lambda x: x.permute(2, 0, 3, 1)),
}

# XNNPACK runs these, but only in float.
FLOAT = {
    "norm": layer(lambda: trained(nn.BatchNorm2d(6))),
    "norm_not_affine": layer(lambda: trained(nn.BatchNorm1d(6, affine=False)), (4, 6)),
    "div": call(lambda x, y: (x / (y + 3)).relu(), IMAGE, (11,)),
    "maximum": call(torch.maximum, IMAGE, (6, 1, 1)),
    "minimum": call(torch.min, IMAGE, IMAGE),
    "abs_neg": call(lambda x: -x.abs()),
    "sum": call(lambda x: x.sum((0, 2))),
    "softmax": call(lambda x: x.softmax(-1)),
    "softmax_of_channels": call(lambda x: x.softmax(1)),
    "matmul": call(torch.matmul, (2, 1, 5, 8), (3, 8, 7)),
    "matmul_transposed": call(lambda x, y: x @ y.mT, (2, 1, 5, 9), (2, 3, 37, 9)),
    "matmul_of_a_vector": call(torch.matmul, (8,), (3, 8, 7)),
    "matmul_with_a_constant": weighted(torch.matmul, (6, 11, 4)),
    "matmul_of_a_constant": weighted(lambda x, w: w @ x, (4, 9)),
    "linear_of_a_vector": weighted(F.linear, (11,), ()),
    "linear_with_a_full_bias": weighted(F.linear, (7, 11), (5, 7), input=(5, 11)),
    "mm_of_inputs": call(lambda x, y: (x @ y).relu(), (2, 5, 8), (8, 7)),
    "addmm_with_a_full_bias": call(
        lambda b, x: torch.addmm(b, x, torch.eye(8, 7), beta=2), (5, 7), (5, 8)
    ),
    "conv_3d": layer(lambda: nn.Conv3d(2, 4, 2, padding=1), (1, 2, 4, 5, 6)),
    "conv_transposed_3d": layer(lambda: nn.ConvTranspose3d(2, 4, 2, 2), (1, 2, 4, 5, 6)),
    "avg_pool": layer(lambda: nn.AvgPool2d(2)),
    "avg_pool_counts_padding": layer(lambda: nn.AvgPool2d(3, 2, 1, ceil_mode=True)),
    "avg_pool_skips_padding": layer(lambda: nn.AvgPool2d(3, 2, 1, count_include_pad=False)),
    "avg_pool_1d": layer(lambda: nn.AvgPool1d(4, 3, 2), (2, 3, 17)),
    "avg_pool_unbatched": layer(lambda: nn.AvgPool2d(2), (6, 9, 11)),
    "adaptive_avg_pool": layer(lambda: nn.AdaptiveAvgPool2d((3, 1))),
}

# XNNPACK cannot run these; the value is part of the reason.
HOST = {
    "pool_3d": (layer(lambda: nn.MaxPool3d(2), (1, 2, 4, 5, 6)), "3 dimensions"),
    "linear_rank_7": (layer(lambda: nn.Linear(6, 4), (2, 1, 2, 1, 2, 3, 6)), "rank 7"),
    "linear_of_inputs": (call(F.linear, (4, 8), (5, 8)), "weight depends on input 1"),
    "conv_transposed_extended": (
        layer(lambda: nn.ConvTranspose2d(6, 4, 3, dilation=2, output_padding=1)),
        "output padding below the stride",
    ),
    "conv_transposed_tiny": (
        layer(lambda: nn.ConvTranspose2d(4, 8, 3, 3, 1), (2, 4, 1, 6)),
        "a result of at least the stride's size",
    ),
    "resize_nearest_doubled": (
        call(lambda x: F.interpolate(x, scale_factor=2.2), (1, 2, 4, 4)),
        "delegate",
    ),
    "sum_of_nothing": (call(lambda x: x[:, :0].sum(1).exp()), "does not delegate"),
    "slice_with_a_step": (call(lambda x: x[:, 1::2, ::3]), "with a step"),
    "resize_by_an_uneven_factor": (
        call(lambda x: F.interpolate(x, scale_factor=1.5, mode="bilinear")),
        "not the ratio of the sizes",
    ),
    "resize_nearest": (call(lambda x: F.interpolate(x, scale_factor=1.7)), "does not delegate"),
    "pad_reflect": (call(lambda x: F.pad(x, (1, 2, 3, 0), "reflect")), "does not delegate pad"),
    "flip": (call(lambda x: x.flip(1, -1)), "does not delegate flip"),
    "cumsum": (call(lambda x: x.cumsum(2)), "does not delegate cumsum"),
    "functions": (
        call(lambda x: x.exp().sqrt().log1p().sin().exp().erf().pow(1.5)),
        "does not delegate",
    ),
    "expand": (call(lambda x: x.expand(2, 3, 4), (3, 1)), "XNNPACK has no expand"),
    "index": (call(lambda x: x[:, [0, -1], :, torch.tensor([[1], [2], [5]])]), "does not delegate"),
    "index_select": (call(lambda x: x.index_select(2, torch.tensor([3, 1]))), "does not delegate"),
    "norm_of_inputs": (
        call(lambda x, m: F.batch_norm(x, m, m * m), IMAGE, (6,)),
        "not constants",
    ),
    "max_pool_sparse": (layer(lambda: nn.MaxPool2d(2, 3)), "stride, 3, above"),
    "max_pool_1x1": (layer(lambda: nn.MaxPool2d(1)), "1 x 1"),
    "max_pool_dilated_padded": (layer(lambda: nn.MaxPool2d(3, 2, 1, 2)), "cannot pad"),
    "avg_pool_3d": (layer(lambda: nn.AvgPool3d(2, 1, 1), (1, 2, 4, 5, 6)), "3 dimensions"),
    "adaptive_avg_pool_uneven": (layer(lambda: nn.AdaptiveAvgPool2d((4, 13))), "does not divide"),
    "adaptive_max_pool_uneven": (layer(lambda: nn.AdaptiveMaxPool2d((4, 13))), "does not divide"),
    "adaptive_max_pool_3d": (layer(lambda: nn.AdaptiveMaxPool3d(2), (1, 2, 4, 6, 2)), "3 dim"),
    "clamp_to_a_point": (call(lambda x: x.clamp(1, 0.5)), "cannot clamp"),
    "only_data_movement": (call(lambda x: x.transpose(1, 3).flatten(2)), "only moves data"),
}

ALL = INT8 | FLOAT | {name: case for name, (case, _) in HOST.items()}

# The rest of ordinary inference code. Each takes an image.
BODIES = {
    "cumsum": lambda x: (x.cumsum(2), (x > 0).cumsum(0), x.cumprod(-1)),
    "topk": lambda x: (*x.topk(3), *x.topk(2, 1, largest=False)),
    "sort": lambda x: (*x.sort(2), *x.round().sort(dim=-1, descending=True, stable=True)),
    "argmax": lambda x: (x.argmax(), x.round().argmax(2), x.argmin(-1, keepdim=True), *x.max(1)),
    "extremes": lambda x: (x.amax((1, 3)), x.min(), (x > 1.9).any(2), (x > -0.9).all(), x.prod(1)),
    "variance": lambda x: (x.var(2), x.std((1, 2), correction=0), *torch.var_mean(x, -1)),
    "no_freedom": lambda x: (x[:, :1].var(1), x.var(1, correction=5), x.var(0, correction=3)),
    "norms": lambda x: (F.normalize(x), x.norm(dim=-1), x.logsumexp(2), x.log_softmax(1)),
    "layer_norm": lambda x: (F.layer_norm(x, x.shape[2:]), F.rms_norm(x, x.shape[-1:])),
    "group_norm": lambda x: (F.group_norm(x, 2), F.instance_norm(x)),
    "gather": lambda x: (x.gather(2, x.argmax(2, keepdim=True)), x[:, x[0, :, 0, 0].argsort()]),
    "scatter": lambda x: (
        x.scatter(1, x.argmax(1, keepdim=True), 7.0),
        x.scatter_add(3, x.argmin(3, keepdim=True), x),
        x.index_add(1, torch.tensor([0, 0]), x[:, :2], alpha=2),
    ),
    "index_put": lambda x: (
        x.index_put((torch.tensor([0]), torch.tensor([-1])), x[0, 0]),
        x.index_put((x > 1,), torch.tensor(3.0)),
    ),
    "one_hot": lambda x: F.one_hot(x.argmax(1), 4),
    "ends": lambda x: (x[:, :, -1], x[..., -2:], x[:, :, 1:-1:2], x[..., : x.shape[3] // 2]),
    "sizes": lambda x: (x / x.shape[2], x * x.shape[3] ** -0.5, x + torch.arange(x.shape[3])),
    "made": lambda x: (x.new_ones(x.shape[2], 2), torch.full_like(x, 3), torch.eye(x.shape[2])),
    "triangles": lambda x: (x.tril(), x.triu(1)),
    "moves": lambda x: (x.flip(2), x.repeat(1, 2, 1, 2), x.unfold(3, 3, 2), x.roll(1, 1)),
    "reshapes": lambda x: (x.flatten(2).mT.reshape(-1, 4) * 2, torch.cat([x, -x, x], 3).relu()),
    "shuffle": lambda x: (F.pixel_shuffle(x, 2), x.repeat_interleave(2, 1), x.movedim(1, -1)),
    "pads": lambda x: [
        F.pad(x, (1, 2, 2, 1), m) for m in ("constant", "reflect", "replicate", "circular")
    ],
    "crops": lambda x: [F.pad(x, (-1, 1, 2, -2), m) for m in ("reflect", "replicate", "circular")],
    "nearest": lambda x: (F.interpolate(x, scale_factor=2), F.interpolate(x, (5, 4))),
    "bilinear": lambda x: (
        F.interpolate(x, scale_factor=2, mode="bilinear"),
        F.interpolate(x, (5, 4), mode="bilinear", align_corners=True),
    ),
    "bicubic": lambda x: F.interpolate(x, (7, 13), mode="bicubic"),
    "pools": lambda x: (
        F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
        F.avg_pool2d(x, 3, 2, 1),
        F.avg_pool2d(x, 2, ceil_mode=True),
        F.adaptive_avg_pool2d(x, (3, 2)),
        F.adaptive_avg_pool2d(x, 1),
        F.adaptive_max_pool2d(x, (3, 2)),
        F.adaptive_max_pool2d(x, 1),
    ),
    "inverses": lambda x: (x.asinh(), (x + 2).acosh(), (x / 3).atanh(), (x / 3).asin()),
    "waves": lambda x: ((x * 4096).sin(), (x * 4096).cos(), x.atan(), (x / 4).tan(), x.cosh()),
    "powers": lambda x: (x**3, x**5, (x + 2) ** -1.5, 2**x, (x + 2) ** x, (x + 2).log2()),
    "rounding": lambda x: (x.round(), x.trunc(), x.sign(), x % 0.75, x // 0.375, x.fmod(-0.5)),
    "integers": lambda x: [(x * 9).long() // -4, (x * 9).int() % 4, (x * 9).long() ** 2],
    "activations": lambda x: (F.softplus(x), F.mish(x), F.selu(x), F.glu(x, 1), F.logsigmoid(x)),
    "tests": lambda x: (x.log().isnan(), (1 / x.round()).isinf(), x.log().nan_to_num().round()),
    "mixes": lambda x: (x.clamp(-x.abs() / 2, x.flip(1)), x.lerp(-x, 0.25), x.addcmul(x, x)),
    "einsum": lambda x: torch.einsum("bchw,bdhw->bcd", x, x),
    "in_place": lambda x: (x + 1).lerp_(x, 0.5).addcmul_(x, x),
}


# For kernels: the class, its arguments, and the shape of the input.
CONVS = [
    (nn.Conv2d, (3, 5, 7, 2, 3), (2, 3, 19, 22)),
    (nn.Conv2d, (1, 1, 1), (1, 1, 1, 1)),
    (nn.Conv2d, (7, 31, 1), (3, 7, 9, 11)),
    (nn.Conv2d, (16, 24, 1, 2), (1, 16, 9, 8)),
    (nn.Conv2d, (4, 16, 1, 2, 1), (1, 4, 2, 3)),
    (nn.Conv2d, (5, 18, (2, 4), (3, 1), (4, 5), (2, 3)), (2, 5, 6, 7)),
    (nn.Conv1d, (33, 40, 5, 1, 2), (2, 33, 300)),
    (nn.Conv2d, (16, 16, 3, 1, 1), (1, 16, 2, 2)),
    (nn.Conv2d, (70, 150, (1, 2)), (1, 70, 5, 6)),
    # Depthwise, and other groups.
    (nn.Conv2d, (40, 40, 7, 1, 3, 1, 40), (1, 40, 9, 27)),
    (nn.Conv2d, (13, 13, (3, 7), (2, 1), (2, 0), (2, 1), 13), (2, 13, 6, 31)),
    (nn.Conv2d, (9, 9, 5, 2, 2, 1, 9), (1, 9, 8, 41)),
    (nn.Conv2d, (17, 17, 3, 1, 1, 1, 17), (2, 17, 3, 26)),
    (nn.Conv2d, (96, 96, 3, 2, 1, 1, 96), (2, 96, 14, 15)),
    (nn.Conv2d, (3, 3, 3, 1, 1, 1, 3), (1, 3, 1, 1)),
    (nn.Conv2d, (72, 72, 5, 1, 2, 1, 72), (2, 72, 7, 13)),
    (nn.Conv2d, (37, 37, (9, 2), (2, 3), (7, 4), (2, 3), 37), (3, 37, 11, 8)),
    (nn.Conv2d, (20, 20, 1, 3, 0, 1, 20), (1, 20, 5, 9)),
    (nn.Conv1d, (130, 130, 31, 1, 15, 1, 130), (2, 130, 50)),
    (nn.Conv2d, (8, 16, 3, 1, 1, 1, 8), (1, 8, 6, 6)),
    (nn.Conv2d, (8, 4, 3, 1, 1, 1, 4), (1, 8, 6, 6)),
    # Winograd's method takes these.
    (nn.Conv2d, (16, 9, 3, 1, 1), (3, 16, 7, 7)),
    (nn.Conv2d, (32, 48, 3, 1, 0), (2, 32, 31, 26)),
    (nn.Conv2d, (48, 17, 3, 1, (3, 2)), (2, 48, 4, 11)),
    (nn.Conv2d, (144, 20, 3, 1, 1), (1, 144, 13, 14)),
    # With VNNI too.
    (nn.Conv2d, (32, 64, 3, 1, 1), (1, 32, 23, 20)),
    (nn.Conv2d, (160, 125, 3, 1, (2, 0)), (2, 160, 13, 18)),
    # Three dimensions.
    (nn.Conv3d, (4, 6, (3, 2, 3), (2, 1, 2), (2, 0, 1), (2, 1, 1)), (2, 4, 9, 4, 5)),
    (nn.Conv3d, (6, 4, (7, 1, 1), 3, (3, 0, 0), 1, 2), (1, 6, 8, 4, 4)),
]
TRANSPOSED = [
    (nn.ConvTranspose2d, (6, 9, 3, 2, 1, 1), (2, 6, 5, 4)),
    (nn.ConvTranspose2d, (8, 12, (2, 3), 1, 0, 0, 2), (3, 8, 4, 4)),
    # Each phase of these has as many taps.
    (nn.ConvTranspose2d, (5, 7, 4, 2, 1), (2, 5, 4, 3)),
    (nn.ConvTranspose2d, (3, 2, (2, 9), (2, 3), (0, 4), (1, 2)), (1, 3, 3, 5)),
    (nn.ConvTranspose1d, (6, 3, 8, 4, 2), (2, 6, 7)),
    (nn.ConvTranspose1d, (4, 4, 4, 2, 1, 0, 4), (2, 4, 9)),
    (nn.ConvTranspose3d, (4, 6, 3, (3, 2, 1), (2, 1, 0), (1, 0, 0), 2), (2, 4, 3, 4, 4)),
]
