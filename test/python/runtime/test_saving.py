"""Saved models: from Python, from the tools, and from C."""

import ctypes
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim
from transformers import GPT2Config, GPT2LMHeadModel

import qopt
from c_api import Tensor, open_runtime
from harness import BIN, FLOAT_DB, ROOT, Net, assert_close_db, draw, run_tool
from samples import load_samples
from vision import load_resnet
from zoo import ZOO

FILES = ["kernels.so", "plan.bin", "weights.bin"]


def compile_encoder(seed=0):
    torch.manual_seed(seed)
    model = nn.TransformerEncoderLayer(
        32, 2, 64, batch_first=True, layer_norm_eps=seed + 1e-5
    ).eval()
    sizes = ({1: Dim("length", min=1, max=64)},)
    return qopt.compile(model, (torch.zeros(2, 5, 32),), "int8-dynamic", dynamic_shapes=sizes)


@pytest.fixture(scope="module")
def encoder():
    return compile_encoder()


@pytest.fixture
def saved(encoder, tmp_path):
    encoder.save(tmp_path / "saved")
    return tmp_path / "saved"


def read_all(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("cpu", ["native", "x86-64", "x86-64-v3"])
def test_a_loaded_model_gives_the_same_bits(encoder, cpu, tmp_path):
    encoder.save(tmp_path / "a folder" / "of 100%", cpu)
    loaded = qopt.load(tmp_path / "a folder" / "of 100%", threads=1)
    for length in (64, 1, 7):
        (x,) = draw((2, length, 32))
        assert_close_db(encoder(x), loaded(x), torch.inf if cpu == "native" else 40)
    assert (loaded.report.to_dict(), loaded.nbytes) == (encoder.report.to_dict(), encoder.nbytes)
    with pytest.raises(qopt.Error, match="with length from 1 to 64"):
        loaded(*draw((2, 65, 32)))


def test_the_default_needs_no_avx512(saved):
    code = subprocess.check_output(["objdump", "-d", saved / "kernels.so"], text=True)
    assert "%ymm" in code
    assert "%zmm" not in code


def test_saving_needs_no_program_and_takes_no_signal(encoder, tmp_path, monkeypatch):
    def list_caught_signals():
        return re.search("SigCgt.*", Path("/proc/self/status").read_text())[0]

    monkeypatch.setenv("PATH", "")
    before = list_caught_signals()
    for cpu in ("x86-64", "aarch64"):
        encoder.save(tmp_path, cpu)
    assert list_caught_signals() == before


def test_the_same_input_gives_the_same_bytes(saved, tmp_path):
    script = "import sys, test_saving; test_saving.compile_encoder().save(sys.argv[1])"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script, tmp_path / "again"], check=True, env=environment)
    assert sorted(read_all(saved)) == FILES
    assert read_all(tmp_path / "again") == read_all(saved)


def test_keywords_structures_and_state_are_saved(tmp_path):
    case = ZOO["MiniLM"](True)
    qopt.compile(case.model, case.inputs[0], "fp32").save(tmp_path / "text")
    expected, actual = case.model(**case.inputs[0]), qopt.load(tmp_path / "text")(**case.inputs[0])
    assert_close_db(expected.pooler_output, actual.pooler_output, FLOAT_DB)

    counter = Net(lambda m, x, step: (m.total.add_(x * step) > 7, None))
    counter.register_buffer("total", torch.tensor([5]))
    fast, one = qopt.compile(counter, (torch.tensor([1]), 2), "fp32"), torch.tensor([1])
    fast(one, 2)
    fast.save(tmp_path / "counter")
    loaded = qopt.load(tmp_path / "counter")
    assert [loaded(one, 2), loaded(one, 2), loaded.reset(), loaded(one, 2)[0]] == [
        (False, None),
        (True, None),
        None,
        False,
    ]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    "harm", ["cut", "empty", "longer", "first", "middle", "last", "other", "gone"]
)
def test_harmed_files_are_refused(saved, name, harm, tmp_path):
    data = bytearray((saved / name).read_bytes())
    if harm == "other":
        compile_encoder(1).save(tmp_path / "other")
        data = (tmp_path / "other" / name).read_bytes()
    elif harm in ("first", "middle", "last"):
        data[{"first": 0, "middle": len(data) // 2, "last": -1}[harm]] ^= 1
    else:
        data = {"cut": data[:-1], "longer": data + b"\0"}.get(harm, b"")
    (saved / name).write_bytes(data)
    if harm == "gone":
        (saved / name).unlink()
    message = (
        f"{name}: No such file" if harm == "gone" else "truncated, damaged or from another save"
    )
    with pytest.raises(qopt.Error, match=f"cannot load the model in '.*saved': .*{message}"):
        qopt.load(saved)


def test_a_newer_format_is_refused_by_name(saved):
    with (saved / "plan.bin").open("r+b") as file:
        file.seek(8)
        file.write((3).to_bytes(4, "little"))
    with pytest.raises(
        qopt.Error, match="format version 3, and this runtime reads up to version 2"
    ):
        qopt.load(saved)


def test_saving_replaces_only_an_earlier_save(encoder, saved):
    first, other, (x,) = qopt.load(saved), compile_encoder(1), draw((2, 5, 32))
    before = first(x)
    other.save(saved)
    assert_close_db(other(x), qopt.load(saved)(x), 40)
    assert torch.equal(first(x), before)

    (saved / "notes.txt").write_text("mine")
    contents = read_all(saved)
    with pytest.raises(qopt.Error, match="Not a directory"):
        encoder.save(saved / "notes.txt")
    with pytest.raises(qopt.Error, match="did you mean 'x86-64-v"):
        encoder.save(saved, "x86-64-v9")
    with pytest.raises(qopt.Error, match="copy a loaded one"):
        first.save(saved.parent / "copy")
    assert (read_all(saved), list(saved.parent.iterdir())) == (contents, [saved])


def test_a_failed_save_leaves_the_earlier_one(saved):
    large = qopt.compile(nn.Linear(512, 512), draw((1, 512)), "fp32")
    contents, limits = read_all(saved), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 19, limits[1]))
    try:
        with pytest.raises(qopt.Error, match="File too large"):
            large.save(saved)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (read_all(saved), list(saved.parent.iterdir())) == (contents, [saved])


def test_several_models_run_on_several_threads_and_after_a_fork(saved):
    models, inputs = (
        [qopt.load(saved, 2) for _ in range(2)],
        [draw((2, n, 32)) for n in range(1, 41)],
    )
    expected = [models[0](*x).numpy() for x in inputs]
    with ThreadPoolExecutor(4) as pool:
        actual = pool.map(lambda i: models[i % 2](*inputs[i]).numpy(), range(len(inputs)))
        assert all(map(np.array_equal, actual, expected))
    if (child := os.fork()) == 0:
        signal.alarm(20)
        os._exit(not np.array_equal(models[1](*inputs[-1]).numpy(), expected[-1]))
    assert os.waitpid(child, 0)[1] == 0


def test_contexts_on_several_threads_share_one_model(saved):
    """They race to pack its weights, and to lay it out for each length."""
    runtime, pointer = open_runtime(), ctypes.c_void_p
    model = pointer(runtime.qoptModelLoad(bytes(saved)))
    inputs = [draw((2, length, 32))[0] for length in range(1, 65, 3)]

    def run_all(_):
        context, output = pointer(runtime.qoptContextCreate(model, 2)), Tensor()
        results = []
        for x in inputs:
            shape = torch.tensor(x.shape)
            given = Tensor(None, 0, 3, shape.data_ptr(), x.data_ptr())
            assert runtime.qoptRun(context, ctypes.byref(given), 1, ctypes.byref(output), 1)
            results.append(ctypes.string_at(output.data, x.nbytes))
        runtime.qoptContextFree(context)
        return results

    with ThreadPoolExecutor(3) as pool:
        actual, alone = list(pool.map(run_all, range(3))), qopt.load(saved, 1)
    runtime.qoptModelFree(model)
    assert actual == [[alone(x).numpy().tobytes() for x in inputs]] * 3


def test_the_tools_save_and_run(tmp_path, monkeypatch):
    monkeypatch.setenv("QOPT_KERNELS", "xnnpack")  # The profile is then the same on any processor.
    model, (x,) = nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8)).eval(), draw((3, 8))
    qopt.import_model(model, (x,), ({0: Dim("rows")},)).save(tmp_path / "float.mlirbc")
    passes = ["--quant-prepare=recipe=int8-dynamic", "--xnn-partition", "-o", tmp_path / "q.mlir"]
    run_tool("qopt-opt", tmp_path / "float.mlirbc", *passes)
    refusal = run_tool("qopt-compile", tmp_path / "q.mlir", "-o", tmp_path / "saved", check=False)
    assert "--quant-convert first" in refusal.stderr
    run_tool("qopt-opt", tmp_path / "float.mlirbc", *passes, "--quant-convert")
    run_tool("qopt-compile", tmp_path / "q.mlir", "-o", tmp_path / "saved")

    np.save(tmp_path / "x.npy", x.numpy())
    result = run_tool(
        "qopt-run", tmp_path / "saved", tmp_path / "x.npy", "-o", tmp_path / "y.npy", "--profile"
    )
    assert [line.split()[2:] for line in result.stdout.splitlines()] == [
        ["qopt", "CheckRange", "0"],
        ["xnnpack", "Convert", "0"],
        ["xnnpack", "FullyConnected", "0"],
        ["llvm", "Kernel", "1"],
    ]
    assert np.array_equal(np.load(tmp_path / "y.npy"), qopt.load(tmp_path / "saved")(x))
    assert_close_db(model(x), qopt.load(tmp_path / "saved")(x), 35)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """The installed runtime, moved."""
    folder = tmp_path_factory.mktemp("runtime")
    command = ["cmake", "--install", BIN.parent, "--component", "runtime", "--strip"]
    subprocess.run([*command, "--prefix", folder / "first"], check=True, capture_output=True)
    return Path(shutil.move(folder / "first", folder / "moved"))


def build_c_program(source, prefix):
    program, libraries = prefix / Path(source).stem, prefix / "lib"
    flags = [f"-I{prefix}/include", f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lQoptRuntime"]
    strict = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pthread"]
    subprocess.run(["cc", *strict, ROOT / source, *flags, "-o", program], check=True)
    return program


@pytest.mark.unsanitized  # The program is built without the sanitizer's library.
def test_the_c_example_generates(prefix, tmp_path):
    sizes = {"n_embd": 32, "n_layer": 2, "n_head": 2, "initializer_range": 0.3}
    config = GPT2Config(vocab_size=96, bos_token_id=1, eos_token_id=2, **sizes)
    model, prompt = GPT2LMHeadModel(config).eval(), [1, 50, 7]
    qopt.compile_generator(model, "fp32", max_length=16).save(tmp_path)
    wanted = model.generate(torch.tensor([prompt]), max_new_tokens=8)[0, 3:].tolist()
    command = [build_c_program("utils/examples/generate.c", prefix), tmp_path]
    printed = subprocess.check_output([*command, "8", "2", *map(str, prompt)], text=True)
    assert list(map(int, printed.split())) == [token for token in wanted if token != 2]


@pytest.mark.unsanitized  # It lists the runtime's libraries.
def test_the_c_example_classifies_with_resnet18(prefix, tmp_path):
    (photos, tests), model = load_samples(), load_resnet(18)
    qopt.compile(model, photos[:1], calibration=photos).save(tmp_path / "saved")
    tests["cat"].numpy().tofile(tmp_path / "cat.bin")
    program = build_c_program("utils/examples/classify.c", prefix)
    printed = subprocess.check_output(
        [program, tmp_path / "saved", tmp_path / "cat.bin"], text=True
    )
    assert printed == f"class {model(tests['cat']).argmax()}\n"

    needed = [
        line.split() for line in subprocess.check_output(["ldd", program], text=True).splitlines()
    ]
    system = ("linux-vdso", "/lib64/ld-", "libc.", "libm.", "libstdc++.", "libgcc_s.")
    others = {line[0]: Path(line[2]).parent for line in needed if not line[0].startswith(system)}
    assert others == dict.fromkeys(["libQoptRuntime.so", "libcpuinfo.so.0"], prefix / "lib")
    assert sum(path.stat().st_size for path in (prefix / "lib").iterdir()) < 5e6
    assert sum(map(len, read_all(tmp_path / "saved").values())) < 12.5e6


@pytest.mark.unsanitized  # It replaces malloc.
def test_contexts_run_at_once_and_steady_runs_allocate_nothing(prefix, saved):
    subprocess.run([build_c_program("test/Runtime/Inputs/contexts.c", prefix), saved], check=True)
