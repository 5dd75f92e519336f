// RUN: qopt-opt %s --qopt-set-target=cpu=x86-64-v2 -o %t
// RUN: FileCheck %s < %t
// RUN: qopt-opt %t --qopt-set-target | FileCheck %s
// RUN: not qopt-opt %s --qopt-set-target=cpu=x86-64-v9 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// CHECK:   plan.target = #plan.target<"x86_64-{{.*}}", "x86-64-v2">
// UNKNOWN: error: {{.*}}'x86-64-v9'{{.*}}did you mean
module {}
