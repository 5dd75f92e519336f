"""Writes an input for uneven.mlir, or compares two results with NumPy's."""

import sys
from pathlib import Path

import numpy as np

folder, *results = sys.argv[1:]
x = np.random.default_rng(0).standard_normal((8, 2), np.float32)
np.save(Path(folder) / "x.npy", x)
y = np.abs(x @ [[1, 0.005], [0.5, -0.01]]) @ [[1, -0.5], [100, 50]]
y = np.maximum(y @ [[1, 3], [2, -4]], 0)
if results:
    plain, equalized = (
        10 * np.log10((y**2).sum() / ((y - np.load(p)) ** 2).sum()) for p in results
    )
    assert equalized > max(35, plain + 10), (plain, equalized)
