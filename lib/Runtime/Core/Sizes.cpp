//===- Sizes.cpp - The sizes of a plan in one run -------------------------===//

#include "Sizes.h"

using namespace qopt_plan;
using namespace qopt_runtime;
using std::string;
using std::to_string;

/// Writes a size as Python would, with the symbols' names.
static string format(const PlanT &plan, uint32_t index, int depth = 0) {
  const Size &size = plan.sizes[index];
  if (size.operation() == Operation::Number)
    return to_string(size.value());
  if (size.operation() == Operation::Symbol)
    return plan.entries.front()->symbols[size.value()]->name;
  constexpr int maxDepth = 6;
  if (depth == maxDepth)
    return "...";
  string lhs = format(plan, size.lhs(), depth + 1);
  string rhs = format(plan, size.rhs(), depth + 1);
  const char *sign = size.operation() == Operation::Multiply      ? " * "
                     : size.operation() == Operation::FloorDivide ? " // "
                     : size.operation() == Operation::Modulo      ? " % "
                                                                  : " + ";
  string text = size.operation() == Operation::Add && rhs[0] == '-'
                    ? lhs + " - " + rhs.substr(1)
                    : lhs + sign + rhs;
  return depth == 0 ? text : "(" + text + ")";
}

template <typename Format>
static string formatList(size_t count, Format formatItem) {
  string text;
  for (size_t i = 0; i < count; ++i)
    text += (i ? ", " : "") + formatItem(i);
  return text;
}

[[noreturn]] static void refuseShape(const PlanT &plan,
                                     const LoadedEntry &entry, size_t index,
                                     const QoptTensor &given,
                                     const string &detail) {
  const TensorT &input = *entry.plan.inputs[index];
  throw std::runtime_error(
      "input '" + input.name + "' has shape [" +
      formatList(given.rank,
                 [&](size_t i) { return to_string(given.shape[i]); }) +
      "], but the model was compiled for [" +
      formatList(input.shape.size(),
                 [&](size_t i) { return format(plan, input.shape[i]); }) +
      "]" + detail);
}

static void checkKind(const Model &model, const LoadedEntry &entry,
                      size_t index, const QoptTensor &given) {
  const QoptTensor &wanted = entry.inputs[index];
  require(given.rank == 0 || given.shape, "an input's shape is null");
  if (given.rank != wanted.rank)
    refuseShape(model.plan, entry, index, given, "");
  if (given.type == wanted.type)
    return;
  const char *name = qoptTypeName(given.type);
  throw std::runtime_error(string("input '") + wanted.name + "' has type " +
                           (name ? name : "unknown") +
                           ", but the model was compiled for " +
                           qoptTypeName(wanted.type));
}

void qopt_runtime::bindSymbols(const Model &model, const LoadedEntry &entry,
                               const QoptTensor *inputs, size_t count,
                               std::vector<int64_t> &symbols) {
  if (count != entry.inputs.size())
    throw std::runtime_error("the model takes " +
                             to_string(entry.inputs.size()) +
                             " input(s), but got " + to_string(count));
  require(count == 0 || inputs, "the inputs are null");
  for (size_t i = 0; i < count; ++i)
    checkKind(model, entry, i, inputs[i]);

  symbols.clear();
  for (const auto &symbol : entry.plan.symbols) {
    if (symbol->factor == 0) {
      symbols.push_back(symbol->example);
      continue;
    }
    const QoptTensor &given = inputs[symbol->input];
    int64_t size = given.shape[symbol->dim];
    int64_t value = size < 0 || size > INT32_MAX
                        ? -1
                        : (size - symbol->offset) / symbol->factor;
    if (value < symbol->min || value > symbol->max)
      refuseShape(model.plan, entry, symbol->input, given,
                  ", with " + symbol->name + " from " + to_string(symbol->min) +
                      (symbol->max < INT32_MAX ? " to " + to_string(symbol->max)
                                               : " up"));
    symbols.push_back(value);
  }
}

static int64_t compute(Operation operation, int64_t x, int64_t y) {
  constexpr const char *overflow = "a size overflows 64 bits";
  int64_t result = 0;
  if (operation == Operation::Add) {
    require(!__builtin_add_overflow(x, y, &result), overflow);
  } else if (operation == Operation::Multiply) {
    require(!__builtin_mul_overflow(x, y, &result), overflow);
  } else {
    require(y > 0, "at these sizes, the model divides a size by 0");
    bool borrows = x % y < 0;
    result =
        operation == Operation::Modulo ? x % y + borrows * y : x / y - borrows;
  }
  return result;
}

Sizes::Sizes(const Model &model, const LoadedEntry &entry,
             std::vector<int64_t> ofInputs)
    : model(model), entry(entry), given(std::move(ofInputs)), symbols(given) {
  for (const Size &size : model.plan.sizes)
    values.push_back(model.dataSizes.contains(values.size()) ? 0
                     : size.operation() == Operation::Number ? size.value()
                     : size.operation() == Operation::Symbol
                         ? symbols[size.value()]
                         : compute(size.operation(), values[size.lhs()],
                                   values[size.rhs()]));
}

void Sizes::setSymbol(uint32_t symbol, int64_t value, const string &layer) {
  const SymbolT &bounds = *entry.plan.symbols[symbol];
  if (value < bounds.min || value > bounds.max)
    throw std::runtime_error("'" + layer + "' gives " + to_string(value) +
                             ", but the model needs a number from " +
                             to_string(bounds.min) + " to " +
                             to_string(bounds.max));
  symbols[symbol] = value;
  if (roomyValues.empty())
    roomyValues = values;
  for (uint32_t index : model.dataSizes.ofSymbols[symbol]) {
    const Size &size = model.plan.sizes[index];
    // A size that nothing reads any more may divide by 0.
    auto evaluate = [&](const std::vector<int64_t> &known, int64_t own) {
      return size.operation() == Operation::Symbol ? own
             : size.operation() >= Operation::FloorDivide &&
                     known[size.rhs()] <= 0
                 ? -1
                 : compute(size.operation(), known[size.lhs()],
                           known[size.rhs()]);
    };
    values[index] = evaluate(values, value);
    roomyValues[index] = evaluate(roomyValues, value == 0 ? 1 : value);
  }
  for (uint32_t condition : model.dataSizes.conditions[symbol])
    checkCondition(condition);
}

/// Leaves out those of other entries.
string Sizes::describeSymbols() const {
  string text;
  for (size_t i = 0; i < symbols.size(); ++i)
    if (const SymbolT &symbol = *entry.plan.symbols[i];
        symbol.factor != 0 || (symbol.from_data && !roomyValues.empty()))
      text += (text.empty() ? "" : ", ") + symbol.name + " = " +
              to_string(symbols[i]);
  return text;
}

void Sizes::checkInputs(const QoptTensor *inputs) const {
  const PlanT &plan = model.plan;
  for (size_t i = 0; i < entry.plan.inputs.size(); ++i)
    for (size_t dim = 0; dim < inputs[i].rank; ++dim)
      if (inputs[i].shape[dim] != values[entry.plan.inputs[i]->shape[dim]])
        refuseShape(plan, entry, i, inputs[i],
                    entry.inputs[i].shape[dim] < 0
                        ? ", and this call has " + describeSymbols()
                        : "");
}

void Sizes::checkCondition(uint32_t index) const {
  const PlanT &plan = model.plan;
  const Condition &condition = plan.conditions[index];
  int64_t value = values[condition.size()];
  if (value == 0 || (value > 0 && !condition.is_equality()))
    return;
  string text = index < plan.condition_texts.size()
                    ? plan.condition_texts[index]
                    : format(plan, condition.size()) +
                          (condition.is_equality() ? " == 0" : " >= 0");
  throw std::runtime_error("the model needs " + text + ", but this call has " +
                           describeSymbols());
}

void Sizes::checkConditions() const {
  for (uint32_t i = 0; i < model.plan.conditions.size(); ++i)
    if (!model.dataSizes.contains(model.plan.conditions[i].size()))
      checkCondition(i);
}

size_t Sizes::getRoom(uint32_t index) const {
  auto bytes = static_cast<int64_t>((*this)[index]);
  return getByteSize(
      {static_cast<size_t>(
          roomyValues.empty() ? bytes : std::max(bytes, roomyValues[index]))},
      1);
}

size_t Sizes::operator[](uint32_t index) const {
  if (values[index] < 0)
    throw std::runtime_error("the size " + format(model.plan, index) +
                             " is negative with " + describeSymbols());
  return values[index];
}

Shape Sizes::getShape(const std::vector<uint32_t> &indices) const {
  Shape shape;
  for (uint32_t index : indices)
    shape.push_back((*this)[index]);
  return shape;
}
