file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/docs/reference)
foreach(folder Conversion Driver Import Partition Pipeline Quantization
    Dialect/NN/IR Dialect/NN/Transforms Dialect/Plan/IR Dialect/QuantPattern/IR
    Dialect/XNN/IR Dialect/XNN/Transforms)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
endforeach()

qopt_dialect(Dialect/NN/IR/NN nn
  Dialect/NN/IR/NNAttrs.h.inc "-gen-attrdef-decls -attrdefs-dialect=nn"
  Dialect/NN/IR/NNAttrs.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=nn")
qopt_tablegen(Dialect/NN/IR/NNPrimitiveOps.td
  Dialect/NN/IR/NNPrimitiveOps.h.inc -gen-op-decls
  Dialect/NN/IR/NNPrimitiveOps.cpp.inc -gen-op-defs
  nn-primitives.md -gen-op-doc)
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

qopt_passes(Dialect/NN/Transforms NN nn)
qopt_passes(Dialect/XNN/Transforms XNN xnn)
qopt_passes(Import QoptImport import)
qopt_passes(Quantization Quantization quant)
qopt_passes(Conversion QoptConversion conversion)
qopt_passes(Partition Partition partition)
qopt_passes(Pipeline QoptPipeline pipeline)
qopt_passes(Driver QoptDriver codegen)
