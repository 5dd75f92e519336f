//===- PlanOps.td - The ops of the plan dialect ---------------------------===//

#ifndef QOPT_DIALECT_PLAN_IR_PLANOPS_TD
#define QOPT_DIALECT_PLAN_IR_PLANOPS_TD

include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "qopt/Support/NamedProperties.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let cppNamespace = "::mlir::qopt::plan";
  let summary = "The steps that the runtime takes";
  let description = [{
    The last form of a model: each of its public functions is an entry, and a list
    of these steps on contiguous buffers. `--convert-linalg-to-plan` makes them, and
    code generation writes them into a plan. A function keeps its type on tensors,
    which has the dynamic sizes, in `plan.signature`. State is a `memref.global`
    that is not constant, and all entries share it. The steps serve any processor.
    A module's `plan.inlined_layers` names the layers that have left their delegates.
  }];
  let discardableAttrs = (ins "::mlir::TypeAttr":$signature,
                              "::mlir::ArrayAttr":$inlined_layers);
}

def Plan_Buffer : Type<And<[AnyMemRef.predicate,
    CPred<"::llvm::cast<::mlir::MemRefType>($_self).getLayout().isIdentity()">]>,
    "contiguous memref", "::mlir::MemRefType">;

class Plan_BufferOf<list<Type> elements, string what> : ConfinedType<Plan_Buffer,
    [MemRefOf<elements>.predicate], "contiguous " # what # " memref">;
def Plan_Floats : Plan_BufferOf<[F32], "f32">;

class Plan_Op<string mnemonic, list<Trait> traits = []>
    : Op<Plan_Dialect, mnemonic, traits # [Qopt_NamedProperties]> {
  let useCustomPropertiesEncoding = 1;
}

// A step whose work a function of `xnn` ops describes.
class Plan_CallOp<string mnemonic, dag attributes = (ins), string format = "">
    : Plan_Op<mnemonic, [AttrSizedOperandSegments,
                         DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let arguments = !con((ins FlatSymbolRefAttr:$callee,
                            Arg<Variadic<Plan_Buffer>, "", [MemRead]>:$inputs,
                            Arg<Variadic<Plan_Buffer>, "", [MemWrite]>:$outputs),
                       attributes);
  let assemblyFormat = !strconcat([{
    $callee `(` ($inputs^ `:` type($inputs))? `)`
    `->` `(` ($outputs^ `:` type($outputs))? `)` }], format, " attr-dict");
  let extraClassDefinition = [{
    LogicalResult $cppClass::verifySymbolUses(SymbolTableCollection &symbols) {
      return verifyCallOfDelegate(*this, symbols);
    }
  }];
}

def Plan_DelegateOp : Plan_CallOp<"delegate"> {
  let summary = "Runs a delegate on XNNPACK";
  let description = [{
    ```mlir
    plan.delegate @delegate_0(%x : memref<1x8xf32>) -> (%y : memref<1x4xf32>)
    ```
  }];
}

def Plan_GemmOp : Plan_CallOp<"gemm",
    (ins OptionalAttr<DenseI64ArrayAttr>:$chains, UnitAttr:$epilogue),
    "(`chains` $chains^)? (`epilogue` $epilogue^)?"> {
  let summary = "Runs a conv or a linear in the runtime's own kernel";
  let description = [{
    The callee holds the layer with its bias, its clamp and its result's type. It may
    also hold several dynamic linears that read one input. On a processor for which
    the runtime has no kernel, XNNPACK runs the callee, with the same result.
    `--xnn-select-kernels` makes this op.

    `chains` declares, for each layer, how many products of its weights can be
    added in 16 bits: 0, 2, 4 or 6. `qopt/Support/Chains.h` has the condition.

    With `epilogue`, the next step is a `plan.kernel` that takes the only output as its
    first buffer, and has a task for each row of it. No other step uses that buffer.
    So the runtime may finish a few rows at a time, while they are in the cache.

    ```mlir
    plan.gemm @delegate_0.1(%x : memref<9x8xi8>) -> (%y : memref<9x4xf32>) chains [4] epilogue
    ```
  }];
  let hasVerifier = 1;
}

def Plan_MeanOp : Plan_CallOp<"mean", (ins UnitAttr:$required),
                              "(`required` $required^)?"> {
  let summary = "Runs a mean in the runtime's own kernel";
  let description = [{
    With `required`, XNNPACK's sums could wrap around, or lose precision. Without,
    XNNPACK runs the callee unless it has no kernel for the processor.
    `--xnn-select-kernels` makes this op.
  }];
}

class Plan_ControlOp<string mnemonic, dag bodies, string format>
    : Op<Plan_Dialect, mnemonic, [NoRegionArguments, NoTerminator, SingleBlock]> {
  let arguments = (ins Plan_BufferOf<[I1], "i1">:$condition);
  let regions = bodies;
  let assemblyFormat = "$condition `:` type($condition) " # format # " attr-dict";
}

def Plan_IfOp : Plan_ControlOp<"if",
    (region SizedRegion<1>:$thenRegion, SizedRegion<1>:$elseRegion),
    "$thenRegion `else` $elseRegion"> {
  let summary = "Takes the steps of one of two regions";
  let description = "Results pass through buffers from outside.";
}

def Plan_WhileOp : Plan_ControlOp<"while",
    (region SizedRegion<1>:$before, SizedRegion<1>:$after), "$before `do` $after"> {
  let summary = "Repeats steps";
  let description = [{
    The first region stores the condition. While that holds, the second runs, and
    then the first again. Values are carried in buffers from outside.
  }];
}

def Plan_KernelOp : Plan_Op<"kernel",
    [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs compiled host code";
  let description = [{
    The callee takes the buffers, which do not overlap, and then two indices:
    the first task to do and the one after the last. The runtime deals the
    `tasks` out among its threads, at least `grain` at a time. `layers` names those
    that the kernel has taken over from a delegate.

    ```mlir
    plan.kernel @kernel_0(%x, %y : memref<64x8xf32>, memref<64x8xf32>) tasks %n grain 16
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee,
                       Arg<Variadic<Plan_Buffer>, "", [MemRead, MemWrite]>:$buffers,
                       Index:$tasks, ConfinedAttr<I64Attr, [IntPositive]>:$grain,
                       OptionalAttr<StrArrayAttr>:$layers);
  let assemblyFormat = [{
    $callee `(` ($buffers^ `:` type($buffers))? `)` `tasks` $tasks `grain` $grain
    attr-dict
  }];
}

def Plan_AttentionOp : Plan_Op<"attention"> {
  let summary = "`nn.attention` on buffers, in the runtime's own kernel";
  let description = [{
    With `in_int16`, both GEMMs may round their operands to 16 bits.
    `--xnn-select-kernels` sets that where all readers round the result to 8.
  }];
  let arguments = (ins
      Arg<Plan_Floats, "", [MemRead]>:$query, Arg<Plan_Floats, "", [MemRead]>:$key,
      Arg<Plan_Floats, "", [MemRead]>:$value, Arg<Plan_Floats, "", [MemWrite]>:$output,
      Arg<Optional<Plan_BufferOf<[F32, I8], "f32 or i8">>, "", [MemRead]>:$mask,
      F32Attr:$scale, UnitAttr:$causal, DenseI64ArrayAttr:$tokens_first,
      UnitAttr:$nan_if_blind, UnitAttr:$in_int16);
  let assemblyFormat = "operands attr-dict `:` type(operands)";
}

def Plan_ConvOp : Plan_Op<"conv"> {
  let summary = "`nn.conv` on buffers, in the runtime's own kernel";
  let description = [{
    The kernel works on channels-first tensors, and reads the weight as it lies. So
    it needs no transposes, and the weight need not be a constant.
  }];
  let arguments = (ins
      Arg<Plan_Floats, "", [MemRead]>:$input, Arg<Plan_Floats, "", [MemRead]>:$weight,
      Arg<Plan_Floats, "", [MemWrite]>:$output,
      Arg<Optional<Plan_Floats>, "", [MemRead]>:$bias,
      DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
      DenseI64ArrayAttr:$pad_begin, DenseI64ArrayAttr:$pad_end, I64Attr:$groups);
  let assemblyFormat = [{
    operands `strides` $strides `dilations` $dilations `padding` $pad_begin $pad_end
    `groups` $groups attr-dict `:` type(operands)
  }];
  let hasVerifier = 1;
}

def Plan_CheckIndicesOp : Plan_Op<"check_indices", [MemoryEffects<[MemWrite]>]> {
  let summary = "`nn.check_indices` on a buffer";
  let arguments = (ins StrAttr:$layer,
      Arg<Plan_BufferOf<[I32, I64], "integer">, "", [MemRead]>:$buffer,
      Index:$size, UnitAttr:$wraps);
  let assemblyFormat = [{
    $layer $buffer `below` $size (`wraps` $wraps^)? attr-dict `:` type($buffer)
  }];
}

def Plan_CheckRangeOp : Plan_Op<"check_range", [MemoryEffects<[MemWrite]>]> {
  let summary = "`nn.check_range` on a buffer";
  let arguments = (ins StrAttr:$layer, Arg<Plan_Floats, "", [MemRead]>:$buffer,
      F32Attr:$min, F32Attr:$max, OptionalAttr<StrAttr>:$message);
  let assemblyFormat = [{
    $layer $buffer `min` $min `max` $max (`message` $message^)? attr-dict
    `:` type($buffer)
  }];
}

def Plan_SetSizeOp : Plan_Op<"set_size", [MemoryEffects<[MemWrite]>]> {
  let summary = "`nn.set_size` on a buffer";
  let arguments = (ins I32Attr:$symbol,
      Arg<Plan_BufferOf<[I64], "i64">, "", [MemRead]>:$buffer);
  let assemblyFormat = "$symbol `=` $buffer attr-dict `:` type($buffer)";
}

def Plan_ObserveOp : Plan_Op<"observe", [MemoryEffects<[MemWrite]>]> {
  let summary = "Adds a buffer of floats to the statistics of an observer";
  let description = [{
    ```mlir
    plan.observe "conv1.out" %y : memref<1x4xf32>
    ```
  }];
  let arguments = (ins StrAttr:$observer, OptionalAttr<F32Attr>:$rate, OptionalAttr<I64Attr>:$axis,
      UnitAttr:$is_optional, Arg<Plan_Floats, "", [MemRead]>:$buffer);
  let assemblyFormat = [{
    $observer $buffer (`rate` $rate^)? (`axis` $axis^)? (`optional` $is_optional^)?
    attr-dict `:` type($buffer)
  }];
  let hasVerifier = 1;
}

#endif // QOPT_DIALECT_PLAN_IR_PLANOPS_TD
