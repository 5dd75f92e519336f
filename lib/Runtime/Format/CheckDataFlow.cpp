//===- CheckDataFlow.cpp - The values and types of a delegate -------------===//

#include "Verify.h"

#include <algorithm>
#include <cmath>

using namespace qopt_plan;
using namespace qopt_runtime;
using Values = std::vector<const ValueT *>;

static bool isActivation(const ValueT &value) {
  return value.type == ValueType::Float ||
         (value.type == ValueType::Int8 && std::isnormal(value.scale) &&
          value.scale > 0 && value.zero_point >= INT8_MIN &&
          value.zero_point <= INT8_MAX);
}

static bool canConvert(const ValueT &input, const ValueT &result) {
  return isActivation(input) &&
         (isDynamic(result)
              ? input.type == ValueType::Float
              : isActivation(result) && input.type != result.type);
}

static bool canMultiply(Operator op, const Values &inputs,
                        const ValueT &result) {
  if (inputs.size() != 2 && inputs.size() != 3)
    return false;
  const ValueT &input = *inputs[0], &filter = *inputs[1];
  bool isLinear = op == Operator::FullyConnected,
       isStatic = input.type == ValueType::Int8,
       hasByteResult = result.type == ValueType::Int8;
  bool mayVary = isLinear && filter.type == ValueType::Float;
  if (inputs.size() == 3 &&
      (inputs[2]->type !=
           (hasByteResult ? ValueType::BiasInt32 : ValueType::Float) ||
       (inputs[2]->data < 0 && !mayVary)))
    return false;
  if ((filter.data < 0 && !mayVary) || !isActivation(result) ||
      (hasByteResult && !isStatic))
    return false;

  bool hasBytes = filter.type == ValueType::FilterInt8,
       hasNibbles = filter.type == ValueType::FilterInt4;
  if (input.type == ValueType::Float)
    return filter.type == ValueType::Float ||
           filter.type == ValueType::FilterHalf ||
           (filter.widen ? hasBytes || hasNibbles : hasBytes && isLinear);
  if (isStatic)
    return isActivation(input) && hasBytes && !filter.widen;
  return input.type ==
             (isLinear ? ValueType::DynamicRows : ValueType::DynamicImages) &&
         !filter.widen && (hasBytes || (hasNibbles && isLinear));
}

static bool canTake(Operator op, const Values &inputs, const ValueT &result) {
  auto takes = [&](size_t count, bool hasInt8) {
    return inputs.size() == count && isActivation(result) &&
           (hasInt8 || result.type == ValueType::Float) &&
           std::all_of(inputs.begin(), inputs.end(), [&](const ValueT *input) {
             return isActivation(*input) && input->type == result.type;
           });
  };
  switch (op) {
  case Operator::Convert:
    return inputs.size() == 1 && canConvert(*inputs[0], result);
  case Operator::Convolution:
  case Operator::Deconvolution:
  case Operator::FullyConnected:
    return canMultiply(op, inputs, result);
  case Operator::Concatenate:
    return inputs.size() > 1 && takes(inputs.size(), /*hasInt8=*/true);
  case Operator::Add:
  case Operator::Multiply:
  case Operator::Subtract:
    return takes(2, /*hasInt8=*/true);
  case Operator::BatchMatrixMultiply:
  case Operator::Divide:
  case Operator::Maximum:
  case Operator::Minimum:
    return takes(2, /*hasInt8=*/false);
  case Operator::AveragePooling:
  case Operator::Softmax:
  case Operator::Sum:
    return takes(1, /*hasInt8=*/false);
  default:
    return op <= Operator::MAX && takes(1, /*hasInt8=*/true);
  }
}

void qopt_runtime::checkDataFlow(const DelegateT &delegate) {
  constexpr const char *malformed = "the plan has a malformed delegate";
  enum class State : uint8_t { Missing, Given, Made, Returned };
  std::vector<State> states;
  states.reserve(delegate.values.size());
  for (const auto &value : delegate.values)
    states.push_back(value->data < 0 ? State::Missing : State::Given);
  auto advance = [&](uint32_t value, State from, State to) -> const ValueT & {
    require(value < states.size() && states[value] == from, malformed);
    states[value] = to;
    return *delegate.values[value];
  };

  for (const External &external : delegate.externals)
    if (!external.is_output())
      require(
          isActivation(advance(external.value(), State::Missing, State::Given)),
          malformed);
  for (const auto &node : delegate.nodes) {
    Values inputs;
    for (uint32_t input : node->inputs) {
      require(input < states.size() && states[input] != State::Missing &&
                  (!isDynamic(*delegate.values[input]) ||
                   states[input] == State::Made),
              malformed);
      inputs.push_back(delegate.values[input].get());
    }
    const ValueT &result = advance(node->output, State::Missing, State::Made);
    require(canTake(node->op, inputs, result) && node->min < node->max &&
                // A constant is packed once, and only as it lies.
                (!node->transposes_rhs || inputs.back()->data < 0),
            malformed);
  }
  for (const External &external : delegate.externals)
    if (external.is_output())
      require(
          isActivation(advance(external.value(), State::Made, State::Returned)),
          malformed);
}
