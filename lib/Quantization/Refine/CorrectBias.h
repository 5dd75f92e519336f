//===- CorrectBias.h - Undo the mean error of a weight --------------------===//

#ifndef QOPT_LIB_QUANTIZATION_REFINE_CORRECTBIAS_H
#define QOPT_LIB_QUANTIZATION_REFINE_CORRECTBIAS_H

#include "Quantization/Statistics/Summaries.h"

namespace mlir::qopt::quant_pattern {

/// Takes out of the bias what rounding the weight to `stored` adds to the mean
/// of each output channel. Null stands for the nearest integers. The weight's
/// parameters must be bound.
void correctBias(nn::WeightedOpInterface layer, ElementsAttr stored,
                 const Summaries &summaries);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_QUANTIZATION_REFINE_CORRECTBIAS_H
