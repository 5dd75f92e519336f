//===- Equalization.h - Even out channels ---------------------------------===//

#ifndef QOPT_LIB_QUANTIZATION_REFINE_EQUALIZATION_H
#define QOPT_LIB_QUANTIZATION_REFINE_EQUALIZATION_H

#include "Quantization/Statistics/Summaries.h"

namespace mlir::qopt::quant_pattern {

/// Scales small channels up, within the ranges that their values already have,
/// and the weights that read them down. In float the module computes the same.
void equalizeChannels(ModuleOp module, Summaries &summaries);

/// The power of the layer's result over that of the noise from rounding
/// `input`.
double estimateSqnr(const LayerWeights &weights, const Summary &input);

/// Equalizes the input of one layer with a `mul` of its own, if that gains
/// much. Returns the new, unrounded input, or null.
Value equalizeInput(LayerWeights &weights, Summaries &summaries);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_QUANTIZATION_REFINE_EQUALIZATION_H
