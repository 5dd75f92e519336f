//===- WeightTable.cpp - The constants of a model, each once --------------===//

#include "qopt/CodeGen/WeightTable.h"

#include "qopt/Support/Parallel.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::qopt;

std::pair<uint32_t, bool> WeightTable::find(ArrayRef<char> bytes) {
  uint64_t digest = llvm::xxh3_64bits(llvm::toStringRef(bytes));
  for (auto [_, index] : llvm::make_range(byDigest.equal_range(digest)))
    if (entries[index].bytes == bytes)
      return {index, false};
  byDigest.emplace(digest, entries.size());
  entries.push_back({bytes, digest});
  return {entries.size() - 1, true};
}

llvm::Expected<uint32_t> WeightTable::insert(ElementsAttr constant) {
  llvm::Expected<ConstantData> data = ConstantData::read(constant);
  if (!data)
    return data.takeError();
  return insert(std::move(*data));
}

uint32_t WeightTable::insert(ConstantData data) {
  auto [index, isNew] = find(data.getBytes());
  if (isNew)
    views.push_back(std::move(data));
  return index;
}

uint32_t WeightTable::insert(std::vector<char> bytes) {
  auto [index, isNew] = find(bytes);
  if (isNew)
    owned.push_back(std::move(bytes));
  return index;
}

/// Whether the padding that XNNPACK may read lies on the page of the last byte.
static bool isReadablePastEnd(ArrayRef<char> bytes) {
  constexpr uintptr_t page = 4096;
  auto last = reinterpret_cast<uintptr_t>(bytes.end()) - 1;
  return last / page ==
         (last + static_cast<uintptr_t>(qopt_plan::Padding::Bytes)) / page;
}

void WeightTable::finish(bool borrows) {
  constexpr size_t minBorrowed = 1 << 16;
  std::vector<std::pair<Entry *, size_t>> places;
  size_t total = 0;
  for (Entry &entry : entries)
    if (!borrows || entry.bytes.size() < minBorrowed ||
        !isReadablePastEnd(entry.bytes))
      places.emplace_back(
          &entry,
          std::exchange(total, total + getPaddedSize(entry.bytes.size())));
  copies.reserve(total);
  forEachInParallel(places.size(), total, [&](int64_t i) {
    ArrayRef<char> &bytes = places[i].first->bytes;
    char *start = copies.get() + places[i].second;
    std::fill(llvm::copy(bytes, start), start + getPaddedSize(bytes.size()), 0);
    bytes = {start, bytes.size()};
  });
  if (borrows)
    return;
  views.clear();
  owned.clear();
}
