"""The arithmetic of quant_pattern, at run time and at compile time, against PyTorch."""

import pytest
import torch

from harness import run_ir, run_tool

SHAPE = (4, 6)
GRANULARITIES = {"tensor": (), "row": (4, 1), "column": (1, 6), "group": (4, 2), "block": (2, 3)}
STORAGES = {"i8": (-128, 127), "u8": (0, 255), "i8, -7:7": (-7, 7)}


def tensor_type(shape, element):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def dense(tensor):
    element = "f32" if tensor.is_floating_point() else "i32"
    data = tensor.numpy().tobytes().hex()
    return f'arith.constant dense<"0x{data}"> : {tensor_type(tensor.shape, element)}'


def expand(parameters):
    """One parameter for each element."""
    for dim, count in enumerate(parameters.shape):
        parameters = parameters.repeat_interleave(SHAPE[dim] // count, dim)
    return parameters.expand(SHAPE)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("granularity", GRANULARITIES)
def test_quantize_and_dequantize(tmp_path, granularity, storage):
    blocks, (low, high) = GRANULARITIES[granularity], STORAGES[storage]
    scale = 2.0 ** torch.randint(-3, 3, blocks)
    zero = torch.randint(low // 2, high // 2, blocks, dtype=torch.int32)
    x = torch.randint(-20, 20, SHAPE) / 2 * expand(scale)  # Half of them are ties.
    x[0, :4] = torch.tensor([1e30, -1e30, torch.inf, -0.0])
    columns = x.flatten(), expand(scale).flatten(), expand(zero).flatten()
    expected = torch.stack(
        [
            torch.fake_quantize_per_tensor_affine(value.clamp(-1e6, 1e6), s, z, low, high)
            for value, s, z in zip(*columns, strict=True)
        ]
    ).view(SHAPE)

    floats, integers, scales = tensor_type(SHAPE, "f32"), tensor_type(SHAPE, "i8"), dense(scale)
    suffix = f"%s, %z storage<{storage}>"
    parameters = tensor_type(blocks, "f32")
    body = f"""
      %s = {scales}
      %z = {dense(zero)}
      %q = quant_pattern.quantize %x, {suffix} : {floats}, {parameters} -> {integers}
      %y = quant_pattern.dequantize %q, {suffix} : {integers}, {parameters} -> {floats}
      return %y : {floats}"""
    (at_run_time,) = run_ir(tmp_path, f"func.func @f(%x: {floats}) -> {floats} {{{body}}}", [x])
    assert torch.equal(at_run_time, expected)

    source = tmp_path / "constant.mlir"
    source.write_text(f"func.func @f() -> {floats} {{\n%x = {dense(x)}{body}}}")
    folded = run_tool("qopt-opt", "--quant-convert", source).stdout
    assert "quant_pattern.quantize" not in folded
    assert torch.equal(*run_ir(tmp_path, folded, []), expected)


@pytest.mark.parametrize("symmetric", ["", "symmetric"])
@pytest.mark.parametrize("granularity", GRANULARITIES)
def test_choose_qparams(tmp_path, granularity, symmetric):
    blocks = GRANULARITIES[granularity]
    x = torch.randn(SHAPE) + torch.tensor([[0], [5], [-5], [0]])
    x[3] = 0
    floats, scales, zeros = (
        tensor_type(*spec) for spec in [(SHAPE, "f32"), (blocks, "f32"), (blocks, "i32")]
    )
    text = f"""
      func.func @f(%x: {floats}) -> ({scales}, {zeros}) {{
        %s, %z = quant_pattern.choose_qparams %x storage<i8, -127:127> {symmetric}
            : {floats} -> {scales}
        return %s, %z : {scales}, {zeros}
      }}"""
    scale, zero = run_ir(tmp_path, text, [x], results=2)

    block_of = expand(torch.arange(scale.numel()).view(blocks))
    for block in range(scale.numel()):
        observer = torch.ao.quantization.MinMaxObserver(
            torch.qint8,
            torch.per_tensor_symmetric if symmetric else torch.per_tensor_affine,
            quant_min=-127,
            quant_max=127,
        )
        observer(x[block_of == block])
        expected_scale, expected_zero = observer.calculate_qparams()
        assert scale.flatten()[block] == pytest.approx(expected_scale.item(), rel=1e-6)
        assert zero.flatten()[block] == expected_zero.item()


@pytest.mark.parametrize("width", [6, 21, 70])
def test_the_extremes_are_found_at_every_place_of_a_row(tmp_path, width):
    floats, scales = (tensor_type((width, count), "f32") for count in (width, 1))
    text = f"""
      func.func @f(%x: {floats}) -> {scales} {{
        %s, %z = quant_pattern.choose_qparams %x storage<i8> : {floats} -> {scales}
        return %s : {scales}
      }}"""
    x = torch.eye(width) * 255 - torch.eye(width).roll(1, 1) * 510
    assert run_ir(tmp_path, text, [x])[0].flatten().tolist() == [3] * width
