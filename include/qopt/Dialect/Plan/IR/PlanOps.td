//===- PlanOps.td - The ops of the plan dialect ---------------------------===//

#ifndef QOPT_DIALECT_PLAN_IR_PLANOPS_TD
#define QOPT_DIALECT_PLAN_IR_PLANOPS_TD

include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "qopt/Support/NamedProperties.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let cppNamespace = "::mlir::qopt::plan";
  let summary = "The steps that the runtime takes";
  let description = [{
    The last form of a model: its entry function is a straight list of these
    steps, on contiguous buffers. `--convert-linalg-to-plan` makes them, and code
    generation writes them into a plan. The function keeps its type on tensors,
    which has the dynamic sizes, in `plan.signature`. State is a `memref.global`
    that is not constant.
  }];
  let discardableAttrs = (ins "::mlir::TypeAttr":$signature);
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

def Plan_DelegateOp : Plan_Op<"delegate", [AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a delegate on XNNPACK";
  let description = [{
    ```mlir
    plan.delegate @delegate_0(%x : memref<1x8xf32>) -> (%y : memref<1x4xf32>)
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee,
                       Arg<Variadic<Plan_Buffer>, "", [MemRead]>:$inputs,
                       Arg<Variadic<Plan_Buffer>, "", [MemWrite]>:$outputs);
  let assemblyFormat = [{
    $callee `(` ($inputs^ `:` type($inputs))? `)`
    `->` `(` ($outputs^ `:` type($outputs))? `)` attr-dict
  }];
}

def Plan_KernelOp : Plan_Op<"kernel",
    [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs compiled host code";
  let description = [{
    The callee takes the buffers, which do not overlap, and then two indices:
    the first task to do and the one after the last. The runtime deals the
    `tasks` out among its threads, at least `grain` at a time.

    ```mlir
    plan.kernel @kernel_0(%x, %y : memref<64x8xf32>, memref<64x8xf32>) tasks %n grain 16
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee,
                       Arg<Variadic<Plan_Buffer>, "", [MemRead, MemWrite]>:$buffers,
                       Index:$tasks, ConfinedAttr<I64Attr, [IntPositive]>:$grain);
  let assemblyFormat = [{
    $callee `(` ($buffers^ `:` type($buffers))? `)` `tasks` $tasks `grain` $grain
    attr-dict
  }];
}

def Plan_AttentionOp : Plan_Op<"attention"> {
  let summary = "`nn.attention` on buffers, in the runtime's own kernel";
  let arguments = (ins
      Arg<Plan_Floats, "", [MemRead]>:$query, Arg<Plan_Floats, "", [MemRead]>:$key,
      Arg<Plan_Floats, "", [MemRead]>:$value, Arg<Plan_Floats, "", [MemWrite]>:$output,
      Arg<Optional<Plan_BufferOf<[F32, I8], "f32 or i8">>, "", [MemRead]>:$mask,
      F32Attr:$scale, UnitAttr:$causal, DenseI64ArrayAttr:$tokens_first);
  let assemblyFormat = "operands attr-dict `:` type(operands)";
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

def Plan_ObserveOp : Plan_Op<"observe", [MemoryEffects<[MemWrite]>]> {
  let summary = "Adds a buffer of floats to the statistics of an observer";
  let description = [{
    ```mlir
    plan.observe "conv1.out" %y : memref<1x4xf32>
    ```
  }];
  let arguments = (ins StrAttr:$observer, OptionalAttr<F32Attr>:$rate, OptionalAttr<I64Attr>:$axis,
      Arg<Plan_Floats, "", [MemRead]>:$buffer);
  let assemblyFormat = [{
    $observer $buffer (`rate` $rate^)? (`axis` $axis^)? attr-dict `:` type($buffer)
  }];
  let hasVerifier = 1;
}

#endif // QOPT_DIALECT_PLAN_IR_PLANOPS_TD
