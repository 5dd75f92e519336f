//===- CheckValues.cpp - Steps that stop a run ----------------------------===//

#include "CheckValues.h"

#include "qopt/Support/Clones.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <sstream>

using namespace qopt_plan;
using namespace qopt_runtime;
using std::string;

template <typename Index>
static void checkBetween(const string &layer, const void *data, size_t count,
                         int64_t min, int64_t max) {
  const auto *indices = static_cast<const Index *>(data);
  for (size_t i = 0; i < count; ++i)
    if (indices[i] < min || indices[i] > max)
      throw std::runtime_error(
          "'" + layer + "' got the index " + std::to_string(indices[i]) +
          ", outside its range from " + std::to_string(min) + " to " +
          std::to_string(max));
}

void qopt_runtime::checkIndices(const IndexCheckT &check, const string &layer,
                                const void *indices, size_t count,
                                int64_t limit) {
  (check.is_64_bit ? checkBetween<int64_t>
                   : checkBetween<int32_t>)(layer, indices, count,
                                            check.wraps ? -limit : 0,
                                            limit - 1);
}

/// It has no early exit, so that it vectorizes. For Arm, the opposite test
/// would not.
QOPT_VECTOR_CLONES static bool areAllWithin(const float *values, size_t count,
                                            float min, float max) {
  int32_t outside = 0;
  for (size_t i = 0; i < count; ++i)
    outside |= static_cast<int32_t>(!(values[i] >= min)) |
               static_cast<int32_t>(!(values[i] <= max));
  return outside == 0;
}

/// The greatest magnitude, as bits. As integers, those of NaN are above those
/// of infinity, so this needs only two instructions for each vector. With
/// `restrict`, the compiler would split it into two loops.
QOPT_VECTOR_CLONES static int32_t
copyAndFindGreatest(int32_t *to, const char *from, size_t count) {
  int32_t greatest = 0;
  for (size_t i = 0; i < count; ++i) {
    int32_t bits;
    std::memcpy(&bits, from + i * sizeof(bits), sizeof(bits));
    to[i] = bits;
    greatest = std::max(greatest, bits & INT32_MAX);
  }
  return greatest;
}

bool qopt_runtime::copyAndCheckRange(const RangeCheckT &check, void *to,
                                     const void *from, size_t count) {
  int32_t bits = copyAndFindGreatest(static_cast<int32_t *>(to),
                                     static_cast<const char *>(from), count);
  float greatest;
  std::memcpy(&greatest, &bits, sizeof(greatest));
  return greatest <= check.max && -greatest >= check.min;
}

/// A value that is out of range, NaN if there is one; else empty.
static string describeOutlier(const float *values, size_t count,
                              const RangeCheckT &check) {
  if (!areAllWithin(values, count, -INFINITY, INFINITY))
    return "NaN";
  const float *found = std::find_if(values, values + count, [&](float value) {
    return value < check.min || value > check.max;
  });
  std::ostringstream text;
  if (found != values + count)
    text << *found;
  return text.str();
}

void qopt_runtime::checkRange(const LoadedEntry &entry,
                              const RangeCheckT &check, const string &layer,
                              const void *floats, size_t count,
                              const QoptTensor *inputs) {
  const auto *values = static_cast<const float *>(floats);
  if (areAllWithin(values, count, check.min, check.max))
    return;
  if (!check.message.empty())
    throw std::runtime_error("'" + layer + "': " + check.message);

  string causes, names;
  for (size_t i = 0; i < entry.inputs.size(); ++i) {
    string name = string("input '") + entry.inputs[i].name + "'";
    names += (names.empty() ? " from " : ", ") + name;
    string outlier =
        inputs[i].type != QoptFloat32
            ? ""
            : describeOutlier(static_cast<const float *>(inputs[i].data),
                              qoptByteSize(&inputs[i]) / sizeof(float), check);
    if (!outlier.empty())
      causes.append(causes.empty() ? "" : ", and ")
          .append(name)
          .append(" holds ")
          .append(outlier);
  }
  throw std::runtime_error(
      "'" + layer + "' cannot compute with " +
      describeOutlier(values, count, check) + "; " +
      (causes.empty() ? "the model made it" + names : causes));
}
