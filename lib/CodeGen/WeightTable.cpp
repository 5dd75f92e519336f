//===- WeightTable.cpp - The constants of a model, each once --------------===//

#include "WeightTable.h"

#include "qopt/Support/Constants.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::qopt;

llvm::Expected<qopt_plan::Buffer> WeightTable::insert(ElementsAttr constant) {
  llvm::Expected<ConstantData> data = ConstantData::read(constant);
  if (!data)
    return data.takeError();
  return insert(data->getBytes());
}

qopt_plan::Buffer WeightTable::insert(ArrayRef<char> added) {
  uint64_t hash = llvm::xxh3_64bits(llvm::toStringRef(added));
  for (auto [_, buffer] : llvm::make_range(byHash.equal_range(hash)))
    if (ArrayRef(bytes).slice(buffer.offset(), buffer.size()) == added)
      return buffer;

  qopt_plan::Buffer buffer(qopt_plan::Space::Weights, bytes.size(),
                           added.size());
  llvm::append_range(bytes, added);
  bytes.resize(buffer.offset() + getPaddedSize(added.size()));
  byHash.emplace(hash, buffer);
  return buffer;
}
