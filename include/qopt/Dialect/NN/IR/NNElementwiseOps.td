//===- NNElementwiseOps.td - Elementwise ops ------------------------------===//

#ifndef QOPT_DIALECT_NN_IR_NNELEMENTWISEOPS_TD
#define QOPT_DIALECT_NN_IR_NNELEMENTWISEOPS_TD

include "qopt/Dialect/NN/IR/NNOpBase.td"

def NN_ReluOp : NN_Op<"relu", (ins NN_FloatTensor:$input), "$input",
    [SameOperandsAndResultShape,
     DeclareOpInterfaceMethods<NN_ClampOpInterface>]> {
  let summary = "The greater of each element and zero";
  let hasVerifier = 0;
}

def NN_HardtanhOp : NN_Op<"hardtanh",
    (ins NN_FloatTensor:$input, F32Attr:$min, F32Attr:$max),
    "$input `min` $min `max` $max",
    [SameOperandsAndResultShape,
     DeclareOpInterfaceMethods<NN_ClampOpInterface>]> {
  let summary = "Limits each element to a range";
  let description = [{
    ReLU6 is the range from 0 to 6. A bound may be infinite.

    ```mlir
    %y = nn.hardtanh %x min 0.0 max 6.0 : (tensor<8xf32>) -> tensor<8xf32>
    ```
  }];
}

class NN_UnaryOp<string mnemonic, string formula, dag attributes = (ins),
                 string format = "">
    : NN_Op<mnemonic, !con((ins NN_FloatTensor:$input), attributes),
            "$input " # format, [SameOperandsAndResultShape]> {
  let summary = "Elementwise `" # formula # "`";
  let hasVerifier = 0;
}

def NN_EluOp : NN_UnaryOp<"elu", "x > 0 ? x : alpha * (exp(x) - 1)",
    (ins F32Attr:$alpha), "`alpha` $alpha">;
def NN_GeluOp : NN_UnaryOp<"gelu", "x * (1 + erf(x / sqrt(2))) / 2",
    (ins UnitAttr:$approximate), "(`approximate` $approximate^)?"> {
  let description = [{
    With `approximate`, `tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))` takes the
    place of the `erf`.
  }];
  let extraClassDeclaration = [{
    /// The approximation is `x * sigmoid(x * (linear + cubic * x^2))`.
    static constexpr float linear = 1.5957691216f, cubic = 0.0713548163f;
  }];
}
def NN_HardsigmoidOp : NN_UnaryOp<"hardsigmoid", "clamp(x + 3, 0, 6) / 6">;
def NN_HardswishOp : NN_UnaryOp<"hardswish", "x * hardsigmoid(x)">;
def NN_LeakyReluOp : NN_UnaryOp<"leaky_relu", "x > 0 ? x : slope * x",
    (ins F32Attr:$slope), "`slope` $slope">;
def NN_SigmoidOp : NN_UnaryOp<"sigmoid", "1 / (1 + exp(-x))">;
def NN_SiluOp : NN_UnaryOp<"silu", "x * sigmoid(x)">;
def NN_TanhOp : NN_UnaryOp<"tanh", "tanh(x)">;

def NN_AbsOp : NN_UnaryOp<"abs", "abs(x)">;
def NN_NegOp : NN_UnaryOp<"neg", "-x">;
def NN_RsqrtOp : NN_UnaryOp<"rsqrt", "1 / sqrt(x)">;

class NN_BinaryOp<string mnemonic, string what, Type type = NN_Tensor>
    : NN_Op<mnemonic, (ins type:$lhs, type:$rhs), "$lhs `,` $rhs", [], type> {
  let summary = "Elementwise " # what;
  let description = "The operands broadcast as in NumPy. Integers wrap around.";
  let extraClassDefinition = [{
    LogicalResult $cppClass::verify() { return verifyBroadcast(*this); }
  }];
}

def NN_AddOp : NN_BinaryOp<"add", "sum">;
def NN_SubOp : NN_BinaryOp<"sub", "difference">;
def NN_MulOp : NN_BinaryOp<"mul", "product">;
def NN_DivOp : NN_BinaryOp<"div", "quotient", NN_FloatTensor>;
def NN_MaximumOp : NN_BinaryOp<"maximum", "maximum">;
def NN_MinimumOp : NN_BinaryOp<"minimum", "minimum">;

#endif // QOPT_DIALECT_NN_IR_NNELEMENTWISEOPS_TD
