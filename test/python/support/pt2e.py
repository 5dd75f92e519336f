"""Models as PyTorch's `convert_pt2e` leaves them, and as ExecuTorch runs those."""

import torch
import torch.ao.quantization.fx._decomposed  # Registers the ops.
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

ops = torch.ops.quantized_decomposed


def quantize(model, batches, config=None, fold=True, dynamic_shapes=None, **options):
    config = config or get_symmetric_quantization_config(**{"is_per_channel": True, **options})
    exported = torch.export.export(model.eval(), batches[0], dynamic_shapes=dynamic_shapes).module()
    prepared = prepare_pt2e(exported, XNNPACKQuantizer().set_global(config))
    for batch in batches:
        prepared(*batch)
    return convert_pt2e(prepared, fold_quantize=fold)


def round_trip(x, scale, zero_point, least=-128, greatest=127, dtype=torch.int8):
    parameters = scale, zero_point, least, greatest, dtype
    return ops.dequantize_per_tensor(ops.quantize_per_tensor(x, *parameters), *parameters)


def compile_with_executorch(model, inputs):
    program = torch.export.export(model, inputs)
    lowered = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    method = Runtime.get().load_program(lowered.to_executorch().buffer).load_method("forward")
    return lambda *arguments: method.execute(arguments)[0].clone()
