// What is around the layers passes through every stage.
// RUN: qopt-opt %s --allow-unregistered-dialect --quant-prepare=recipe=int8-dynamic \
// RUN:   --xnn-partition --quant-convert | FileCheck %s

// The names of locations are module paths.
// RUN: echo '{global: int8-dynamic, module_name: {body: none}}' > %t.yaml
// RUN: qopt-opt %s --allow-unregistered-dialect --quant-prepare=config=%t.yaml -o /dev/null \
// RUN:   --remarks-filter=quant-prepare 2>&1 | FileCheck %s --check-prefix=RULES
// RUN: qopt-opt %s --allow-unregistered-dialect --quant-print-config=config=%t.yaml -o /dev/null \
// RUN:   | FileCheck %s --check-prefix=PRINTED
// RULES: Quantized {{.*}}Layer=head.fc, {{.*}}Rule=global
// RULES: Float {{.*}}Layer=body.0.fc, {{.*}}Rule="module_name: body"
// PRINTED: body.0.fc gets {{.*}} from 'module_name: body'

// Weights that are gone are an error in each pass that needs them.
// RUN: qopt-opt %s --allow-unregistered-dialect --mlir-elide-elementsattrs-if-larger=1 -o %t
// RUN: not qopt-opt %t --allow-unregistered-dialect --quant-prepare 2>&1 \
// RUN:   | FileCheck %s --check-prefix=ELIDED
// RUN: not qopt-opt %t --allow-unregistered-dialect --xnn-partition 2>&1 \
// RUN:   | FileCheck %s --check-prefix=ELIDED
// ELIDED: error: {{.*}}the data of resource '__elided__' is missing; was the IR printed with its constants elided?

!t = tensor<2x2xf32>

// CHECK: memref.global @state
// CHECK: func.func private @external(tensor<2x2xf32>) -> tensor<2x2xf32>
memref.global @state : memref<2x2xf32>
func.func private @external(!t) -> !t

// CHECK-LABEL: func.func private @head(
// CHECK-NEXT:    call @delegate_0(%arg0)
func.func private @head(%x: !t) -> !t {
  %w = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !t
  %zeros = arith.constant dense<0.0> : !t
  %y = linalg.matmul ins(%x, %w : !t, !t) outs(%zeros : !t) -> !t loc("head.fc")
  return %y : !t
}

// CHECK-LABEL: func.func @main(
// CHECK-SAME:    {my.tag = 1 : i64}
// CHECK:         %[[A:.*]] = "my.source"(%arg0) {kept}
// CHECK:         %[[B:.*]] = scf.for {{.*}} iter_args(%[[X:.*]] = %[[A]])
// CHECK-NEXT:      "my.before"()
// CHECK-NEXT:      %[[Y:.*]] = func.call @delegate_1(%[[X]])
// CHECK-NEXT:      "my.after"(%[[Y]])
// CHECK-NEXT:      scf.yield %[[Y]]
// CHECK:         %[[C:.*]] = call @head(%[[B]])
// CHECK-NEXT:    %[[D:.*]] = call @external(%[[C]])
// CHECK-NEXT:    "my.region"()
// CHECK-NEXT:      "my.yield"(%[[D]])
// CHECK:         cf.br ^bb1(%[[D]]
func.func @main(%x: !t {my.tag = 1}, %n: index) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %w = arith.constant dense<[[5.0, 6.0], [7.0, 8.0]]> : !t
  %zeros = arith.constant dense<0.0> : !t
  %0 = "my.source"(%x) {kept} : (!t) -> !t
  %1 = scf.for %i = %c0 to %n step %c1 iter_args(%carried = %0) -> !t {
    "my.before"() : () -> ()
    %y = linalg.matmul ins(%carried, %w : !t, !t) outs(%zeros : !t) -> !t loc("body.0.fc")
    "my.after"(%y) : (!t) -> ()
    scf.yield %y : !t
  }
  %2 = call @head(%1) : (!t) -> !t
  %3 = call @external(%2) : (!t) -> !t
  "my.region"() ({
    "my.yield"(%3) : (!t) -> ()
  }) : () -> ()
  cf.br ^exit(%3 : !t)
^exit(%result: !t):
  return %result : !t
}
