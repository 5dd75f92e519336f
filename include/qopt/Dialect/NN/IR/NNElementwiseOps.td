//===- NNElementwiseOps.td - Elementwise ops ------------------------------===//

#ifndef QOPT_DIALECT_NN_IR_NNELEMENTWISEOPS_TD
#define QOPT_DIALECT_NN_IR_NNELEMENTWISEOPS_TD

include "qopt/Dialect/NN/IR/NNOpBase.td"

class NN_ClampOp<string mnemonic, dag operands, string format, list<Trait> traits>
    : NN_Op<mnemonic, operands, format, traits # [
        SameOperandsAndResultShape, NN_InfersType, NN_Comparing,
        NN_ContainsOperands, NN_KeepsSubrange,
        DeclareOpInterfaceMethods<NN_ClampOpInterface>]> {
  let extraClassDefinition = NN_LikeFirstOperand;
}

def NN_ReluOp : NN_ClampOp<"relu", (ins NN_FloatTensor:$input), "$input",
    [NN_ChannelScaleOpInterface]> {
  let summary = "The greater of each element and zero";
  let hasVerifier = 0;
}

def NN_HardtanhOp : NN_ClampOp<"hardtanh",
    (ins NN_FloatTensor:$input, F32Attr:$min, F32Attr:$max),
    "$input `min` $min `max` $max", []> {
  let summary = "Limits each element to a range";
  let description = [{
    ReLU6 is the range from 0 to 6. A bound may be infinite.

    ```mlir
    %y = nn.hardtanh %x min 0.0 max 6.0 : (tensor<8xf32>) -> tensor<8xf32>
    ```
  }];
}

class NN_UnaryOp<string mnemonic, string formula, list<Trait> traits,
                 dag attributes = (ins), string format = "">
    : NN_Op<mnemonic, !con((ins NN_FloatTensor:$input), attributes),
            "$input " # format,
            traits # [SameOperandsAndResultShape, NN_InfersType]> {
  let extraClassDefinition = NN_LikeFirstOperand;
  let summary = "Elementwise `" # formula # "`";
  let hasVerifier = 0;
}

class NN_ActivationOp<string mnemonic, string formula, list<Trait> traits,
                      dag attributes = (ins), string format = "">
    : NN_UnaryOp<mnemonic, formula, traits # [NN_Activation], attributes, format>;

def NN_EluOp : NN_ActivationOp<"elu", "x > 0 ? x : alpha * (exp(x) - 1)",
    [NN_Rectifying], (ins F32Attr:$alpha), "`alpha` $alpha">;
def NN_GeluOp : NN_ActivationOp<"gelu", "x * (1 + erf(x / sqrt(2))) / 2",
    [NN_Gating, NN_Rectifying], (ins UnitAttr:$approximate),
    "(`approximate` $approximate^)?"> {
  let description = [{
    With `approximate`, `tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))` takes the
    place of the `erf`.
  }];
  let extraClassDeclaration = [{
    /// The approximation is `x * sigmoid(x * (linear + cubic * x^2))`.
    static constexpr float linear = 1.5957691216f, cubic = 0.0713548163f;
  }];
}
def NN_HardsigmoidOp : NN_ActivationOp<"hardsigmoid", "clamp(x + 3, 0, 6) / 6",
    [NN_Gating, NN_Saturating]>;
def NN_HardswishOp : NN_ActivationOp<"hardswish", "x * hardsigmoid(x)",
    [NN_Gating, NN_Rectifying]>;
def NN_LeakyReluOp : NN_ActivationOp<"leaky_relu", "x > 0 ? x : slope * x",
    [NN_ChannelScaleOpInterface, NN_Gating, NN_Rectifying],
    (ins F32Attr:$slope), "`slope` $slope">;
def NN_SigmoidOp : NN_ActivationOp<"sigmoid", "1 / (1 + exp(-x))",
    [NN_Gating, NN_Saturating]>;
def NN_SiluOp : NN_ActivationOp<"silu", "x * sigmoid(x)", [NN_Gating, NN_Rectifying]>;
def NN_TanhOp : NN_ActivationOp<"tanh", "tanh(x)", [NN_Saturating]>;

defvar NN_ChangesSigns = [NN_KeepsMagnitude, NN_PlainArithmetic];
def NN_AbsOp : NN_UnaryOp<"abs", "abs(x)", NN_ChangesSigns>;
def NN_NegOp : NN_UnaryOp<"neg", "-x", NN_ChangesSigns>;
def NN_RsqrtOp : NN_UnaryOp<"rsqrt", "1 / sqrt(x)", [NN_Singular]>;

class NN_BinaryOp<string mnemonic, string what, list<Trait> traits,
                  Type type = NN_Tensor>
    : NN_Op<mnemonic, (ins type:$lhs, type:$rhs), "$lhs `,` $rhs",
            traits # [NN_InfersType], type> {
  let summary = "Elementwise " # what;
  let description = "The operands broadcast as in NumPy. Integers wrap around.";
  let extraClassDefinition = !strconcat(NN_Broadcasts, [{
    LogicalResult $cppClass::verify() { return verifyBroadcast(*this); }
  }]);
}

class NN_AdditiveOp<string mnemonic, string what> : NN_BinaryOp<mnemonic, what, [
    NN_AbsorbsClamp, NN_Additive, NN_ChannelScaleOpInterface,
    NN_ContainsOperands, NN_PassesInfinity, NN_PlainArithmetic]> {
  let extraClassDeclaration = [{
    bool passesChannelScale(int64_t) {
      return getLhs().getType() == getRhs().getType();
    }
  }];
}

def NN_AddOp : NN_AdditiveOp<"add", "sum">;
def NN_SubOp : NN_AdditiveOp<"sub", "difference">;
def NN_MulOp : NN_BinaryOp<"mul", "product",
    [NN_AbsorbsClamp, NN_Gating, NN_PassesInfinity, NN_PlainArithmetic]>;
def NN_DivOp : NN_BinaryOp<"div", "quotient",
    [NN_AbsorbsClamp, NN_PassesInfinity, NN_PlainArithmetic, NN_Singular],
    NN_FloatTensor>;
def NN_MaximumOp : NN_BinaryOp<"maximum", "maximum", [NN_Comparing, NN_KeepsMagnitude]>;
def NN_MinimumOp : NN_BinaryOp<"minimum", "minimum", [NN_Comparing, NN_KeepsMagnitude]>;

#endif // QOPT_DIALECT_NN_IR_NNELEMENTWISEOPS_TD
