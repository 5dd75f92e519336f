"""Saving into a folder that holds other files, that others read, or that a kill has left."""

import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

import qopt
from harness import BIN, run_tool

X = torch.arange(4.0)[None]


def make_model(seed):
    """Only the odd ones have host code."""
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(4, 4), *[nn.LayerNorm(4, seed + 1e-5)] * (seed % 2)).eval()


@pytest.fixture(scope="module")
def models():
    return [qopt.compile(make_model(seed), (X,), "fp32", threads=1) for seed in range(4)]


def identify(folder, models):
    result = qopt.load(folder, 1)(X)
    (index,) = (i for i, fast in enumerate(models) if torch.allclose(fast(X), result, atol=1e-5))
    return index


def list_names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_folder_and_its_other_files_stay(models, tmp_path, monkeypatch):
    tmp_path.chmod(0o750)
    (tmp_path / "notes.txt").write_text("mine")
    before = tmp_path.stat()
    monkeypatch.chdir(tmp_path)
    models[1].save(".")
    (tmp_path / "weights.bin").chmod(0o600)
    models[0].save(".")
    assert (tmp_path.stat().st_ino, tmp_path.stat().st_mode) == (before.st_ino, before.st_mode)
    assert (tmp_path / "weights.bin").stat().st_mode & 0o777 == 0o600
    assert list_names(tmp_path) == ["notes.txt", "plan.bin", "weights.bin"]
    assert (identify(".", models), (tmp_path / "notes.txt").read_text()) == (0, "mine")


@pytest.mark.parametrize("earlier", [None, 0, 1])
@pytest.mark.parametrize("name", ["plan.bin", "weights.bin", "kernels.so"])
def test_a_file_of_the_users_is_never_replaced(models, name, earlier, tmp_path):
    if earlier is not None:
        models[earlier].save(tmp_path)
    size = (tmp_path / name).stat().st_size if (tmp_path / name).exists() else 9
    (tmp_path / name).write_bytes(b"x" * size)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(qopt.Error, match=f"holds '{name}', which is no intact part"):
        models[2].save(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_nothing_is_written_beside_the_folder(models, tmp_path):
    """Its parent may be read-only. Root ignores permissions, so the parent's time shows it too."""
    (folder := tmp_path / "model").mkdir()
    tmp_path.chmod(0o555)
    os.utime(tmp_path, ns=(1, 1))
    for fast in models[:2]:
        fast.save(folder)
    assert (identify(folder, models), tmp_path.stat().st_mtime_ns) == (1, 1)


@pytest.mark.unsanitized  # The sanitizers' own tracing does not work under strace.
@pytest.mark.parametrize(("old", "new"), [(1, 3), (1, 2), (0, 1)])
def test_a_kill_at_any_step_leaves_one_model_and_the_next_save_clears_up(
    models, old, new, tmp_path
):
    qopt.import_model(make_model(new), (X,)).save(tmp_path / "float.mlirbc")
    run_tool("qopt-opt", tmp_path / "float.mlirbc", "--xnn-partition", "-o", tmp_path / "new.mlir")
    folder, seen = tmp_path / "model", set()
    for call in ("rename", "unlink", "rmdir"):
        for step in range(1, 50):
            shutil.rmtree(folder, ignore_errors=True)
            models[old].save(folder)
            killer = ["strace", "-o", os.devnull, "-e", f"inject={call}:signal=KILL:when={step}"]
            save = [BIN / "qopt-compile", tmp_path / "new.mlir", "-o", folder]
            if subprocess.run([*killer, *save]).returncode == 0:
                break
            seen.add(identify(folder, models))
            models[0].save(folder)
            assert (identify(folder, models), list_names(folder)) == (
                0,
                ["plan.bin", "weights.bin"],
            )
    assert seen == {old, new}


def test_loads_during_saves_get_whole_models(models, tmp_path):
    models[0].save(tmp_path)
    stop = threading.Event()

    def load():
        seen = set()
        while not stop.is_set():
            seen.add(identify(tmp_path, models))
        return seen

    with ThreadPoolExecutor(3) as pool:
        loads = pool.submit(load)
        try:
            list(pool.map(lambda index: models[index % 4].save(tmp_path), range(80)))
        finally:
            stop.set()
        assert len(loads.result()) > 1
