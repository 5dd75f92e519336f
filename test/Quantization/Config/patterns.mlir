// RUN: split-file %s %t
// DEFINE: %{prepare} = qopt-opt %t/model.mlir --remarks-filter=quant-prepare --quant-prepare

// M1, B1: a file's patterns go ahead of those of its base, and one for the same
// ops replaces the other. M3: the first that matches wins, so the sigmoid is
// fused and the mul, whose pattern comes later, is not.
// RUN: %{prepare}=backend={%t/mine.yaml} -o %t/out 2> %t/remarks
// RUN: FileCheck %s < %t/out
// RUN: FileCheck %s --check-prefix=REPLACED < %t/remarks
// CHECK-LABEL: @order
// CHECK:       nn.linear
// CHECK-NEXT:  nn.sigmoid
// CHECK-NEXT:  qparams @fc.out for "gate.out"
// CHECK:       nn.mul
// REPLACED: Layer=t, {{.*}}backend mine has no tanh with int8-static

// M2, M4: what a wildcard stands for is not part of the match, and may have
// other uses. The operands of a node count, and so does its module's type.
// CHECK-LABEL: @wildcard
// CHECK:       nn.mul {{.*}}<"shared">
// CHECK-NEXT:  qparams @shared.out
// CHECK:       nn.hardswish {{.*}}<"typed"
// CHECK-NEXT:  nn.add
// CHECK-NEXT:  qparams @typed.out for "sum.out"
// CHECK:       nn.hardswish {{.*}}<"plain">
// CHECK-NEXT:  qparams @plain.out
// CHECK:       nn.sub {{.*}}<"two">
// CHECK-NEXT:  qparams @two.out

// M2: a node selects one result of an op, or asks for a property.
// CHECK-LABEL: @selections
// CHECK:       %[[PAIR:.*]]:2 = call @pair
// CHECK-NEXT:  nn.gelu %[[PAIR]]#1
// CHECK-NEXT:  qparams @func.call.out for "second.out"
// CHECK:       call @pair
// CHECK-NEXT:  qparams @first.in0
// CHECK:       nn.leaky_relu {{.*}}<"steep">
// CHECK-NEXT:  return

// M5: fusions belong to the backend. B2: this one folds no norm, and has u8.
// RUN: qopt-opt %S/../../Inputs/block.mlir \
// RUN:   --quant-prepare='backend=executorch config='{%t/u8.yaml} | FileCheck %s --check-prefix=ET
// ET:      observer @input0 histogram storage<u8>
// ET:      nn.conv
// ET-NEXT: qparams @conv.out
// ET:      nn.batch_norm
// ET-NEXT: qparams @norm.out
// ET:      nn.relu
// ET-NEXT: qparams @norm.out for "act.out"
// ET:      nn.adaptive_avg_pool
// ET-NEXT: qparams @add.out for "pool.out"

// RUN: not %{prepare}=backend={%t/typo.yaml} 2>&1 | FileCheck %s --check-prefix=TYPO
// TYPO: typo.yaml:3:14: cannot read the pattern '(relu, linaer)': there is no op 'linaer'; did you mean 'linear'
// RUN: not %{prepare}=backend={%t/open.yaml} 2>&1 | FileCheck %s --check-prefix=OPEN
// OPEN: open.yaml:3:14: cannot read the pattern '(relu, conv': expected ',' or ')' at the end
// RUN: not %{prepare}=backend={%t/property.yaml} 2>&1 | FileCheck %s --check-prefix=PROPERTY
// PROPERTY: unknown property 'group'; {{.*}} did you mean 'groups'?

//--- mine.yaml
name: mine
base: xnnpack
fusions:
  - pattern: (sigmoid, linear)
  - pattern: (add, nn.Hardswish, *)
  - pattern: (add, (sub, *), *)
patterns:
  - {pattern: tanh, dtype_configs: static}
  - pattern: (gelu, func.call#1)
    dtype_configs: static
  - pattern: leaky_relu[slope=0.5]
    dtype_configs: []
  - {pattern: tanh, dtype_configs: dynamic}

//--- u8.yaml
global: {activation: {type: u8}}

//--- typo.yaml
name: mine
fusions:
  - pattern: (relu, linaer)

//--- open.yaml
name: mine
fusions:
  - pattern: (relu, conv

//--- property.yaml
name: mine
fusions:
  - pattern: conv[group=1]

//--- model.mlir
!t = tensor<1x2xf32>
func.func @order(%x: !t) -> !t {
  %w = arith.constant dense<1.0> : tensor<2x2xf32>
  %0 = nn.linear %x, %w origin<"fc"> : (!t, tensor<2x2xf32>) -> !t
  %1 = nn.sigmoid %0 origin<"gate"> : (!t) -> !t
  %2 = nn.mul %1, %x : (!t, !t) -> !t
  %3 = nn.tanh %2 origin<"t"> : (!t) -> !t
  return %3 : !t
}

func.func @wildcard(%x: !t) -> !t {
  %0 = nn.mul %x, %x origin<"shared"> : (!t, !t) -> !t
  %1 = nn.hardswish %0 origin<"typed", module = "typed", type = "torch.nn.modules.activation.Hardswish"> : (!t) -> !t
  %2 = nn.add %1, %0 origin<"sum"> : (!t, !t) -> !t
  %3 = nn.hardswish %2 origin<"plain"> : (!t) -> !t
  %4 = nn.add %3, %0 : (!t, !t) -> !t
  %5 = nn.sub %4, %0 origin<"two"> : (!t, !t) -> !t
  %6 = nn.add %5, %0 : (!t, !t) -> !t
  return %6 : !t
}

func.func private @pair(!t) -> (!t, !t)
func.func @selections(%x: !t) -> !t {
  %0:2 = call @pair(%x) : (!t) -> (!t, !t)
  %1 = nn.gelu %0#1 origin<"second"> : (!t) -> !t
  %2:2 = call @pair(%1) : (!t) -> (!t, !t)
  %3 = nn.gelu %2#0 origin<"first"> : (!t) -> !t
  %4 = nn.leaky_relu %3 slope 0.5 origin<"steep"> : (!t) -> !t
  return %4 : !t
}
