//===- Product.h - A conv or linear that the runtime computes -------------===//
//
// These kernels take the place of XNNPACK's where they are faster, and give the
// same bits.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_RUNTIME_PRODUCTS_PRODUCT_H
#define QOPT_LIB_RUNTIME_PRODUCTS_PRODUCT_H

#include "../Sizes.h"
#include "../ThreadPool.h"
#include "Kernel.h"

namespace qopt_runtime {

/// The fastest for this processor, unless `QOPT_KERNELS` names others.
KernelFamily chooseKernelFamily();

class Product {
public:
  /// This does not depend on the sizes, so one packing serves for all.
  static bool canTake(const Model &model, const qopt_plan::DelegateT &delegate,
                      const qopt_plan::NodeT &node);

  /// `shapes` has one for each value of the delegate.
  Product(const Model &model, const qopt_plan::DelegateT &delegate,
          const qopt_plan::NodeT &node, const std::vector<Shape> &shapes,
          PackedWeights::Session &weights, const ThreadPool &pool);

  size_t getScratchSize() const { return threads * scratchOfThread; }

  /// The input of a dynamic linear is in float.
  void run(const void *input, void *output, const ThreadPool &pool,
           char *scratch) const;

private:
  void pack(const Model &model, const qopt_plan::DelegateT &delegate,
            const qopt_plan::NodeT &node, PackedWeights::Session &weights,
            const ThreadPool &pool);
  void splitWork();

  ProductProblem problem{};
  const ProductKernel *kernel = nullptr;
  size_t threads, scratchOfThread = 0;
  /// A task multiplies a block of rows by a share of the panels.
  size_t rowsOfBlock = 0, shares = 0;
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_PRODUCTS_PRODUCT_H
