"""The types and the ops around a network."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

import qopt
from harness import Net, assert_close_db, column, function

IMAGE, VOLUME, SOUND = (2, 3, 9, 12), (2, 3, 4, 5, 6), (2, 800)


def spectrum(x, **options):
    return torch.stft(x, 100, 40, window=torch.hann_window(100), return_complex=True, **options)


def rotate(x):
    turns = torch.polar(torch.ones(6), torch.arange(6.0))
    return torch.view_as_real(torch.view_as_complex(x.unflatten(-1, (6, 2))) * turns)


def spread(x):
    return (x[:, 0, :, :1].abs() * 3).long().clamp(max=4)[:, None].expand(x.shape)


OPS = {
    "stft": (lambda x: spectrum(x).abs(), SOUND),
    "stft_parts": (lambda x: torch.view_as_real(spectrum(x, center=False, normalized=True)), SOUND),
    "istft": (
        lambda x: torch.istft(spectrum(x) * 2, 100, 40, window=torch.hann_window(100)),
        SOUND,
    ),
    "rfft": (lambda x: torch.view_as_real(torch.fft.rfft(x)), (3, 1200)),
    "rfft2_and_back": (lambda x: torch.fft.irfft2(torch.fft.rfft2(x).conj(), (9, 12)), IMAGE),
    "fft_real_part": (lambda x: torch.fft.fftn(x, dim=(2, 3)).real, IMAGE),
    "rotary": (rotate, IMAGE),
    "roll": (lambda x: x.roll((-2, 15), (2, 3)) + x.roll(5), IMAGE),
    "antialias": (lambda x: F.interpolate(x, (4, 5), mode="bilinear", antialias=True), IMAGE),
    "antialias_cubic": (lambda x: F.interpolate(x, (4, 17), mode="bicubic", antialias=True), IMAGE),
    "pool_indices": (lambda x: F.max_pool2d(x, 3, 2, 1, 1, True, return_indices=True), IMAGE),
    "pool_indices_3d": (lambda x: F.max_pool3d(x, 2, 1, 0, (1, 2, 1), return_indices=True), VOLUME),
    "adaptive_indices": (lambda x: F.adaptive_max_pool2d(x, (4, 5), return_indices=True), IMAGE),
    "unpool": (lambda x: F.max_unpool2d(*F.max_pool2d(x, 3, return_indices=True), 3), IMAGE),
    "searchsorted": (lambda x: torch.searchsorted(x.sort()[0], x.flip(0), right=True), IMAGE),
    "diagonal": (lambda x: x.diagonal(2, 2, 3), IMAGE),
    "median": (lambda x: (*x.median(3), x.median(), *x.kthvalue(2, 2)), IMAGE),
    "integer_pow": (lambda x: (x * 3).long() ** 3, IMAGE),
    "shifts": (lambda x: ((x * 99).int() << 3) + ((x * 99).int() >> 2), IMAGE),
    "cdist": (lambda x: (torch.cdist(x, x.flip(0)), torch.cdist(x, x + 1, 1)), IMAGE),
    "cdist_large": (lambda x: torch.cdist(x, x.flip(0) + 1), (2, 40, 8)),
    "pdist": (lambda x: F.pdist(x), (6, 5)),
    "bilinear": (lambda x: F.bilinear(x, x.flip(0), torch.arange(50.0).view(2, 5, 5)), (6, 5)),
    "batch_statistics": (lambda x: F.batch_norm(x, None, None, training=True), IMAGE),
    "median_of_ties": (lambda x: x.round().median(3), IMAGE),
    "as_strided": (lambda x: (x + 1).as_strided((5, 3, 4), (7, 1, 2), 3), IMAGE),
    "nonzero_static": (lambda x: torch.nonzero_static(x > 2, size=20), IMAGE),
    "signs": (lambda x: (x.round().signbit(), x.copysign(x.flip(0).round())), IMAGE),
    "hypot": (lambda x: (x * 1e30).hypot(x.flip(0) * 1e30) / 1e30, IMAGE),
    "fmax": (lambda x: (x.log().fmax(x.flip(0)), x.fmin(x.flip(0).log())), IMAGE),
    "rank_0": (lambda x: (x.amax(0), x.prod(0), x.log_softmax(0) + 1, x.all(0)), ()),
    "rrelu": (F.rrelu, IMAGE),
}
for reduce in ("sum", "mean", "prod", "amax", "amin"):
    OPS[f"scatter_{reduce}"] = (
        lambda x, how=reduce: x.scatter_reduce(2, spread(x), x.cos(), how, include_self=False),
        IMAGE,
    )


@pytest.mark.parametrize("name", OPS)
def test_ops(name):
    body, shape = OPS[name]
    fast = qopt.compile(function(body), (torch.randn(shape),), "fp32")
    assert_close_db(body(x := torch.randn(shape)), fast(x), 95)


@pytest.mark.parametrize("shape", [IMAGE, VOLUME])
@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("aligns", [False, True])
def test_grid_sample(shape, mode, padding, aligns):
    model = function(lambda x, grid: F.grid_sample(x, grid, mode, padding, aligns))
    inputs = torch.randn(shape), 2 * torch.randn(2, *shape[2:], len(shape) - 2)
    assert_close_db(model(*inputs), qopt.compile(model, inputs, "fp32")(*inputs), 95)


def test_a_spectrogram_of_any_length_stays_in_float():
    model = Net(lambda m, x: m.head(spectrum(x).abs().mT), head=nn.Linear(51, 32))
    sizes = (({1: Dim.DYNAMIC},),)
    fast = qopt.compile(model, (torch.randn(SOUND),), "int8-dynamic", dynamic_shapes=sizes)
    assert [name for name, x in column(fast, "precision").items() if "int8" in x] == ["head"]
    assert_close_db(model(x := torch.randn(2, 3001)), fast(x), 35)


def test_a_complex_result_is_refused_with_its_remedy():
    with pytest.raises(qopt.Error, match=r"is complex; return torch\.view_as_real"):
        qopt.compile(function(spectrum), (torch.randn(SOUND),), "fp32")


INTEGER_OPS = {
    "wraps": lambda x: (x + 200, x * x, 3 - x, x // 7, x % 5, ~x, x >> 2, x << 3),
    "orders": lambda x: (x > 130, x.amax(1), x.argmin(1), x.clamp(9, 200), x.sort(1)[0]),
    "widens": lambda x: (x.sum(1), x / 255, x.float(), x.long(), x * 0.5, x.cumsum(1)),
    "truths": lambda x: (x.all(1), x.any(), (x * 0).any(0)),
    "moves": lambda x: (x.T, x[1:, ::2], torch.cat([x, x]), x.flip(0), F.pad(x, (1, 1), value=250)),
    "narrows": lambda x: (x.float().abs().sqrt() * 0.9).round().clamp(0, 255).to(x.dtype),
}


@pytest.mark.parametrize("name", INTEGER_OPS)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16])
def test_small_integers(name, dtype):
    limits, body = torch.iinfo(dtype), INTEGER_OPS[name]
    x = (torch.randperm(256) * (limits.max - limits.min) // 255 + limits.min).view(8, 32).to(dtype)
    assert_close_db(body(x), qopt.compile(function(body), (x,), "fp32")(x), 120)


def test_pixels_go_in_and_out(tmp_path):
    def body(m, pixels):
        image = (pixels.permute(0, 3, 1, 2) / 255 - m.mean) / m.deviation
        return (m.conv(image).sigmoid() * 255).round().byte().permute(0, 2, 3, 1)

    mean, deviation = (nn.Buffer(torch.rand(3, 1, 1) / 2 + 0.2) for _ in range(2))
    model = Net(body, conv=nn.Conv2d(3, 16, 3, padding=1), mean=mean, deviation=deviation)
    batches = [(torch.randint(256, (1, 20, 24, 3), dtype=torch.uint8),) for _ in range(4)]
    qopt.compile(model, batches[0], calibration=batches).save(tmp_path)
    got = qopt.load(tmp_path)(batches[1][0].numpy())
    assert got.dtype == np.uint8
    assert np.abs(got.astype(int) - model(*batches[1]).numpy()).max() <= 3
