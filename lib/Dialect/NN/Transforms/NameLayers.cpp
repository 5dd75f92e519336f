//===- NameLayers.cpp - Names for layers and their locations --------------===//

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/NN/Transforms/Passes.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"

namespace mlir::qopt::nn {
#define GEN_PASS_DEF_NNNAMELAYERS
#define GEN_PASS_DEF_NNNAMELOCATIONS
#include "qopt/Dialect/NN/Transforms/Passes.h.inc"
} // namespace mlir::qopt::nn

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

std::string UniqueNames::claim(StringRef wanted) {
  std::string name = wanted.str();
  while (!repeats.try_emplace(name).second)
    name = (wanted + "@" + Twine(++repeats[wanted])).str();
  return name;
}

namespace {
struct NNNameLayersPass : nn::impl::NNNameLayersBase<NNNameLayersPass> {
  void runOnOperation() override {
    UniqueNames names;
    getOperation().walk([&](Operation *op) {
      if (!isReported(op))
        return;
      StringRef wanted = getLayerName(op);
      std::string name = names.claim(wanted);
      if (OriginAttr old = getOrigin(op); !old || name != wanted)
        setOrigin(op, renameOrigin(old, StringAttr::get(&getContext(), name)));
    });
    markAllAnalysesPreserved();
  }
};

struct NNNameLocationsPass
    : nn::impl::NNNameLocationsBase<NNNameLocationsPass> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      if (OriginAttr origin = getOrigin(op))
        op->setLoc(NameLoc::get(origin.getName(), op->getLoc()));
    });
    markAllAnalysesPreserved();
  }
};
} // namespace
