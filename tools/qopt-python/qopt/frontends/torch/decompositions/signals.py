"""Fourier transforms in terms of the three that have converters."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from qopt.frontends.torch.decompositions.registry import decomposes

aten = torch.ops.aten
prims = torch.ops.prims


def _normalize(result: Tensor, signal: Tensor, dim: list[int], mode: int) -> Tensor:
    """Mode 1 divides by the root of the length, and mode 2 by the length."""
    return result * math.prod(signal.shape[i] for i in dim) ** (-mode / 2) if mode else result


@decomposes(aten._fft_r2c.default)
def _real_to_complex(x: Tensor, dim: list[int], normalization: int, onesided: bool) -> Tensor:
    if not onesided:
        return _complex_to_complex(torch.complex(x, torch.zeros_like(x)), dim, normalization, True)
    return _normalize(prims.fft_r2c(x, dim=dim, onesided=True), x, dim, normalization)


@decomposes(aten._fft_c2c.default)
def _complex_to_complex(x: Tensor, dim: list[int], normalization: int, forward: bool) -> Tensor:
    return _normalize(prims.fft_c2c(x, dim=dim, forward=forward), x, dim, normalization)


@decomposes(aten._fft_c2r.default)
def _complex_to_real(x: Tensor, dim: list[int], normalization: int, last_dim_size: int) -> Tensor:
    signal = prims.fft_c2r(x, dim=dim, last_dim_size=last_dim_size)
    return _normalize(signal, signal, dim, normalization)


def _fit_window(window: Tensor | None, length: int | None, n_fft: int) -> Tensor:
    length = length or n_fft
    window, left = torch.ones(length) if window is None else window, (n_fft - length) // 2
    return F.pad(window, [left, n_fft - length - left]) if length < n_fft else window


@decomposes(aten.stft.default)
def _stft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    if align_to_window:
        x = F.pad(x, [(n_fft - (win_length or n_fft)) // 2] * 2)
    frames = x.unfold(-1, n_fft, hop_length or n_fft // 4) * _fit_window(window, win_length, n_fft)
    is_half = not frames.is_complex() if onesided is None else onesided
    transform = torch.fft.rfft if is_half else torch.fft.fft
    spectra: Tensor = transform(frames, norm="ortho" if normalized else None).transpose(-1, -2)
    is_complex = frames.is_complex() if return_complex is None else return_complex
    return spectra if is_complex else torch.view_as_real(spectra)


def _overlap_and_add(frames: Tensor, hop: int) -> Tensor:
    """Each frame is cut into pieces of `hop`, and all first pieces are added at once, and so on."""
    count, width = frames.shape[-2:]
    pieces = F.pad(frames, [0, -width % hop]).split(hop, -1)
    shifted = (F.pad(x, [0, 0, i, len(pieces) - 1 - i]) for i, x in enumerate(pieces))
    return sum(shifted, next(shifted)).flatten(-2).narrow(-1, 0, width + hop * (count - 1))


@decomposes(aten.istft.default)
def _istft(
    spectra: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    hop, window = hop_length or n_fft // 4, _fit_window(window, win_length, n_fft)
    inverse = torch.fft.ifft if return_complex else torch.fft.irfft
    frames = inverse(spectra.transpose(-1, -2), n_fft, norm="ortho" if normalized else None)
    signal = _overlap_and_add(frames * window, hop)
    envelope = _overlap_and_add((window * window).expand(frames.shape[-2:]), hop)
    start = n_fft // 2 * center
    end = signal.shape[-1] - start if length is None else start + length
    signal, envelope = signal[..., start:end], envelope[start:end]
    return F.pad(signal / envelope, [0, end - start - signal.shape[-1]])
