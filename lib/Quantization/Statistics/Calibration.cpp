//===- Calibration.cpp - From statistics to ranges ------------------------===//

#include "Calibration.h"
#include "RangeSearch.h"

#include "qopt/Support/Error.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

Interval quant_pattern::chooseRange(ObserverOp observer,
                                    const ValueStatistics &seen) {
  ArrayRef<float> arguments = observer.getArguments();
  switch (observer.getMethod()) {
  case ObserverMethod::Histogram:
    return findLeastErrorRange(seen, observer.getStorage(),
                               observer.getSymmetric());
  case ObserverMethod::Percentile:
    return findPercentileRange(seen, arguments[0]);
  default:
    return {seen.min, seen.max};
  }
}

llvm::Expected<Interval> quant_pattern::getCalibratedRange(
    ObserverOp observer, ArrayRef<StringRef> names, const Statistics *all) {
  if (!all)
    return makeError("it needs calibration; write statistics with 'qopt-run "
                     "--calibrate' and give them as statistics=<file>");
  ValueStatistics together;
  for (StringRef name : names) {
    auto found = all->values.find(name);
    if (found == all->values.end())
      return makeError("'{0}' saw no data during calibration; was the model "
                       "calibrated with it quantized, is its function called, "
                       "and is it ever finite?",
                       name);
    const ValueStatistics &seen = found->second;
    // Statistics without counts give ranges that have been chosen already.
    if (observer.getMethod() != ObserverMethod::MovingAverage ||
        (!seen.average && seen.histogram.empty())) {
      together.include(seen);
      continue;
    }
    if (!seen.average || seen.average->rate != observer.getArguments()[0])
      return makeError("the statistics of '{0}' lack this moving average; "
                       "calibrate the model as it is prepared now",
                       name);
    together.include({seen.average->min, seen.average->max, {}, {}, {}});
  }
  return chooseRange(observer, together);
}
