// The installed package works from another folder than it was installed in.
// RUN: rm -rf %t
// RUN: %{cmake} --install %{build} --component compiler --prefix %t/first
// RUN: mv %t/first %t/qopt
// RUN: %{cmake} -S %S/Inputs/Downstream -B %t/acme -DCMAKE_PREFIX_PATH=%t/qopt %{toolchain}
// RUN: %{cmake} --build %t/acme

// DEFINE: %{acme} = --load-dialect-plugin=%t/acme/libAcme.so \
// DEFINE:   --pass-pipeline='builtin.module(quant-prepare)' %s
// RUN: %t/qopt/bin/qopt-opt %{acme} -o %t/expected --remarks-filter=quant-prepare 2>&1 \
// RUN:   | FileCheck %s --check-prefix=REMARK
// RUN: FileCheck %s < %t/expected
// RUN: find %t/qopt -name QoptPlugin.so \
// RUN:   -exec mlir-opt --load-dialect-plugin={} %{acme} -o %t/actual ';'
// RUN: diff %t/expected %t/actual

// The later passes take the op as it is.
// RUN: %t/qopt/bin/qopt-opt --load-dialect-plugin=%t/acme/libAcme.so %s --quant-convert \
// RUN:   --xnn-partition --remarks-filter=xnn-partition 2>&1 | FileCheck %s --check-prefix=HOST
// HOST: OnHost {{.*}}Layer=mixer, {{.*}}qopt does not delegate mix

// A model with both ops is calibrated, converted and run. Equalization reaches
// across acme.fold, and saves the small channel.
// DEFINE: %{plugin} = --load-dialect-plugin=%t/acme/libAcme.so
// DEFINE: %{convert} = qopt-opt %{plugin} %t/prepared --xnn-partition
// RUN: %if python %{ \
// RUN:   %{python} %S/Inputs/check_uneven.py %t && \
// RUN:   qopt-opt %{plugin} %S/Inputs/uneven.mlir --quant-prepare -o %t/prepared && \
// RUN:   qopt-run %{plugin} %t/prepared %t/x.npy --calibrate %t/seen && \
// RUN:   cd %t && \
// RUN:   %{convert} --quant-convert='statistics=seen guard=false refine=false' -o plain && \
// RUN:   %{convert} --quant-convert='statistics=seen guard=false' -o equalized && \
// RUN:   qopt-run %{plugin} plain x.npy -o plain.npy && \
// RUN:   qopt-run %{plugin} equalized x.npy -o equalized.npy && \
// RUN:   %{python} %S/Inputs/check_uneven.py %t plain.npy equalized.npy %}

// RUN: %{preload} %t/acme/embed %S/../Inputs/block.mlir 'builtin.module(quant-prepare)' \
// RUN:   | FileCheck %s --check-prefix=EMBEDDED
// EMBEDDED: quant_pattern.observer @head.out

// Nothing that is installed leads back to the build.
// RUN: llvm-readelf -d %t/qopt/bin/qopt-opt | not grep -F %{build}
// RUN: not grep -r -F --include=*.cmake %{source} %t/qopt

// M1: the plugin's fusion takes the relu, and its pattern places the observers.
// REMARK: Quantized {{.*}}Kind=mix, Layer=mixer, Rule=global
// CHECK-LABEL: func.func @main
// CHECK:       quant_pattern.qparams @input0 :
// CHECK:       %[[X:.*]] = quant_pattern.dequantize
// CHECK:       quant_pattern.qparams @mixer.weight : tensor<2x1xf32>
// CHECK:       %[[W:.*]] = quant_pattern.dequantize
// CHECK-NEXT:  %[[Y:.*]] = acme.mix %[[X]], %[[W]] {origin = #nn.origin<"mixer">, relu}
// CHECK-NEXT:  quant_pattern.qparams @mixer.out
// CHECK-NEXT:  quant_pattern.quantize %[[Y]]
// CHECK-NOT:   nn.relu
!t = tensor<2x2xf32>
func.func @main(%x: !t) -> !t {
  %w = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !t
  %0 = acme.mix %x, %w : (!t, !t) -> !t loc("mixer")
  %1 = nn.relu %0 : (!t) -> !t
  return %1 : !t
}
