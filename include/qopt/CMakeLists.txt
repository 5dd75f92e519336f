file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/docs/reference)
foreach(folder Conversion Dialect/NN/IR Dialect/Plan/IR Runtime
    Dialect/QuantPattern/IR Dialect/QuantPattern/Transforms
    Dialect/XNN/IR Dialect/XNN/Transforms)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
endforeach()

qopt_dialect(Dialect/NN/IR/NN nn
  Dialect/NN/IR/NNAttrs.h.inc "-gen-attrdef-decls -attrdefs-dialect=nn"
  Dialect/NN/IR/NNAttrs.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=nn")
qopt_tablegen(Dialect/NN/IR/NNInterfaces.td
  Dialect/NN/IR/NNInterfaces.h.inc -gen-op-interface-decls
  Dialect/NN/IR/NNInterfaces.cpp.inc -gen-op-interface-defs)

set(stem Dialect/QuantPattern/IR/QuantPattern)
qopt_dialect(${stem} quant_pattern
  ${stem}Attrs.h.inc "-gen-attrdef-decls -attrdefs-dialect=quant_pattern"
  ${stem}Attrs.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=quant_pattern"
  ${stem}Enums.h.inc -gen-enum-decls
  ${stem}Enums.cpp.inc -gen-enum-defs)

qopt_dialect(Dialect/XNN/IR/XNN xnn
  Dialect/XNN/IR/XNNEnums.h.inc -gen-enum-decls
  Dialect/XNN/IR/XNNEnums.cpp.inc -gen-enum-defs)
qopt_tablegen(Dialect/XNN/IR/XNNInterfaces.td
  Dialect/XNN/IR/XNNInterfaces.h.inc -gen-op-interface-decls
  Dialect/XNN/IR/XNNInterfaces.cpp.inc -gen-op-interface-defs)

qopt_dialect(Dialect/Plan/IR/Plan plan)

qopt_tablegen(Dialect/QuantPattern/Transforms/Passes.td
  Dialect/QuantPattern/Transforms/Passes.h.inc "-gen-pass-decls -name=QuantPattern"
  quant-passes.md -gen-pass-doc)
qopt_tablegen(Dialect/XNN/Transforms/Passes.td
  Dialect/XNN/Transforms/Passes.h.inc "-gen-pass-decls -name=XNN"
  xnn-passes.md -gen-pass-doc)
qopt_tablegen(Conversion/Passes.td
  Conversion/Passes.h.inc "-gen-pass-decls -name=QoptConversion"
  conversion-passes.md -gen-pass-doc)
qopt_tablegen(CodeGen/Passes.td
  CodeGen/Passes.h.inc "-gen-pass-decls -name=QoptCodeGen"
  codegen-passes.md -gen-pass-doc)

if(QOPT_ENABLE_RUNTIME)
  add_custom_command(OUTPUT Runtime/Plan_generated.h DEPENDS Runtime/Plan.fbs
    COMMAND ${FlatBuffers_COMPILER} --cpp --scoped-enums --gen-object-api
            -o Runtime ${CMAKE_CURRENT_SOURCE_DIR}/Runtime/Plan.fbs)
  add_custom_target(qopt-plan-header DEPENDS Runtime/Plan_generated.h)
endif()
