"""Compiles and runs upstream IR with stock `mlir-opt` and `mlir-runner`."""

import re
import subprocess

import numpy as np
import torch

VALIDATE_TOSA = [
    "--tosa-attach-target=profiles=pro_int,pro_fp",
    "--tosa-validate=strict-op-spec-alignment",
]
FROM_TOSA = (
    "--pass-pipeline=builtin.module(func.func("
    "tosa-to-linalg-named,tosa-to-linalg,tosa-to-tensor,tosa-to-arith{include-apply-rescale},cse))"
)
TO_LLVM = [
    "--convert-elementwise-to-linalg",
    "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops "
    "function-boundary-type-conversion=identity-layout-map",
    "--convert-linalg-to-loops",
    "--memref-expand",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--convert-math-to-llvm",
    "--convert-math-to-libm",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]
_ELEMENTS = {torch.float32: "f32", torch.int8: "i8", torch.int32: "i32", torch.int64: "i64"}


def _spell(tensor):
    return "".join(f"{size}x" for size in tensor.shape) + _ELEMENTS[tensor.dtype]


def _transfer(call, file, name, tensor):
    return f"""
      %{name}_at = memref.extract_aligned_pointer_as_index %{name}
          : memref<{_spell(tensor)}> -> index
      %{name}_bytes = arith.constant {tensor.nbytes} : index
      call @{call}(%{file}, %{name}_at, %{name}_bytes) : (i32, index, index) -> index"""


def _write_driver(text, inputs, results):
    """It reads the inputs from the standard input, and writes the results to the output."""
    signature = re.search(r"@main\((.*?)\) -> (.*) \{\n", text).groups()
    given, returned = (re.findall(r"tensor<[^>]*>", part) for part in signature)
    body = ""
    for i, (x, type) in enumerate(zip(inputs, given, strict=True)):
        body += f"""
          %in{i} = memref.alloc() : memref<{_spell(x)}> {_transfer("read", "stdin", f"in{i}", x)}
          %fixed{i} = bufferization.to_tensor %in{i} restrict
              : memref<{_spell(x)}> to tensor<{_spell(x)}>
          %x{i} = tensor.cast %fixed{i} : tensor<{_spell(x)}> to {type}"""
    body += f"""
      %y:{len(returned)} = call @main({", ".join(f"%x{i}" for i in range(len(given)))})
          : ({", ".join(given)}) -> ({", ".join(returned)})"""
    for i, (y, type) in enumerate(zip(results, returned, strict=True)):
        body += f"""
          %y{i} = tensor.cast %y#{i} : {type} to tensor<{_spell(y)}>
          %out{i} = bufferization.to_buffer %y{i} : tensor<{_spell(y)}> to memref<{_spell(y)}>
          {_transfer("write", "stdout", f"out{i}", y)}"""
    return f"""func.func private @read(i32, index, index) -> index
      func.func private @write(i32, index, index) -> index
      func.func @entry() {{
        %stdin = arith.constant 0 : i32
        %stdout = arith.constant 1 : i32 {body}
        return
      }}"""


def compile_upstream(folder, text, inputs, results, libraries=()):
    """Gives a function of such inputs. `results` has tensors like those that it gives."""
    text = text if text.lstrip().startswith(("module", "#")) else f"module {{\n{text}\n}}"
    whole = text.replace("module {", "module {" + _write_driver(text, inputs, results), 1)
    (folder / "whole.mlir").write_text(whole)
    # TOSA's specification has no dynamic sizes.
    if "tosa." in text and "?x" not in text:
        options = ["whole.mlir", "-o", "valid.mlir", "--emit-bytecode"]
        subprocess.run(["mlir-opt-22", *VALIDATE_TOSA, *options], cwd=folder, check=True)
    for passes in [[FROM_TOSA], TO_LLVM] if "tosa." in text else [TO_LLVM]:
        options = ["whole.mlir", "-o", "next.mlir", "--emit-bytecode"]
        subprocess.run(["mlir-opt-22", *passes, *options], cwd=folder, check=True)
        (folder / "next.mlir").replace(folder / "whole.mlir")
    stock = subprocess.check_output(["llvm-config-22", "--libdir"], text=True).strip()
    command = ["mlir-runner-22", "whole.mlir", "-e", "entry", "--entry-point-result=void", "-O1"]
    command += [f"--shared-libs={x}" for x in (f"{stock}/libmlir_c_runner_utils.so", *libraries)]

    def run(*tensors):
        (folder / "in").write_bytes(b"".join(x.numpy().tobytes() for x in tensors))
        with (folder / "in").open("rb") as source, (folder / "out").open("w+b") as sink:
            subprocess.run(command, cwd=folder, stdin=source, stdout=sink, check=True)
            sink.seek(0)
            return tuple(
                torch.from_numpy(np.fromfile(sink, y.numpy().dtype, y.numel())).reshape(y.shape)
                for y in results
            )

    return run


def run_upstream(folder, text, inputs, results, libraries=()):
    return compile_upstream(folder, text, inputs, results, libraries)(*inputs)
