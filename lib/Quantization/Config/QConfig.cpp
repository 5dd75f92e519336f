//===- QConfig.cpp - How one op is quantized ------------------------------===//

#include "qopt/Config/QConfig.h"
#include "Document.h"
#include "qopt/Support/Suggest.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;
using Granularity = QuantSpec::Granularity;
namespace json = llvm::json;

// Each is indexed by its enum.
static constexpr std::array<StringRef, 4> granularityNames{"tensor", "channel",
                                                           "token", "group"};
static constexpr std::array<StringRef, 5> observerNames{
    "min_max", "histogram", "moving_average", "percentile", "fixed"};
static constexpr std::array<StringRef, 5> argumentKeys{
    "", "", "averaging_constant", "percentile", "limits"};

static constexpr int64_t defaultGroupSize = 32;

StorageAttr QuantSpec::getStorage(MLIRContext *context) const {
  if (!isInteger())
    return StorageAttr::get(context, StorageKind::F16);
  return StorageAttr::get(
      context, type == DType::U8 ? StorageKind::U8 : StorageKind::I8, min, max);
}

bool QuantSpec::operator==(const QuantSpec &other) const {
  auto getFields = [](const QuantSpec &spec) {
    return std::tie(spec.type, spec.min, spec.max, spec.symmetric, spec.dynamic,
                    spec.granularity, spec.groupSize, spec.observer,
                    spec.observerArguments, spec.axis, spec.minScale);
  };
  return getFields(*this) == getFields(other);
}

//===----------------------------------------------------------------------===//
// Recipes
//===----------------------------------------------------------------------===//

static std::pair<int32_t, int32_t> getFullRange(DType type) {
  if (type == DType::I4)
    return {-8, 7};
  return StorageAttr::getFullRange(type == DType::U8 ? StorageKind::U8
                                                     : StorageKind::I8);
}

static QuantSpec getActivationSpec(DType type, bool dynamic) {
  QuantSpec spec;
  spec.type = type;
  spec.dynamic = dynamic && type != DType::F32;
  if (!spec.isInteger())
    return spec;
  std::tie(spec.min, spec.max) = getFullRange(type);
  if (dynamic)
    spec.granularity = Granularity::Token;
  else
    spec.observer = ObserverMethod::Histogram;
  return spec;
}

static QuantSpec getWeightSpec(DType type) {
  QuantSpec spec;
  spec.type = type;
  if (!spec.isInteger())
    return spec;
  std::tie(spec.min, spec.max) =
      type == DType::I8 ? std::pair(-127, 127) : getFullRange(type);
  spec.symmetric = true;
  spec.granularity =
      type == DType::I4 ? Granularity::Group : Granularity::Channel;
  spec.groupSize = type == DType::I4 ? defaultGroupSize : 0;
  return spec;
}

namespace {
struct Recipe {
  StringRef name;
  DType activation;
  bool dynamic;
  DType weight;

  QConfig get() const {
    return {getActivationSpec(activation, dynamic), getWeightSpec(weight)};
  }
};
} // namespace

static constexpr std::array<Recipe, 8> recipes{{
    {"int8-static", DType::I8, false, DType::I8},
    {"int8-dynamic", DType::I8, true, DType::I8},
    {"int4-dynamic", DType::I8, true, DType::I4},
    {"fp16-dynamic", DType::F16, true, DType::F16},
    {"int8-weight-only", DType::F32, false, DType::I8},
    {"int4-weight-only", DType::F32, false, DType::I4},
    {"none", DType::F32, false, DType::F32},
    {"fp32", DType::F32, false, DType::F32},
}};

ArrayRef<StringRef> QConfig::getRecipeNames() {
  static const auto names = llvm::map_to_vector(
      recipes, [](const Recipe &recipe) { return recipe.name; });
  return names;
}

bool QConfig::isRecipe() const {
  return llvm::any_of(
      recipes, [&](const Recipe &recipe) { return recipe.get() == *this; });
}

std::optional<QConfig> QConfig::lookUpRecipe(StringRef name) {
  if (std::optional<size_t> index = findChoice(name, getRecipeNames()))
    return recipes[*index].get();
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

static bool saysNone(const DocNode &node) {
  return node.isScalar() && findChoice(node.getString(), {"none", "null", "~"});
}

static void readRange(const DocNode &node, QuantSpec &spec) {
  auto [least, greatest] = getFullRange(spec.type);
  std::vector<const DocNode *> ends = node.getTuple(2, "[0, 127]");
  spec.min = ends[0]->getInteger(least, greatest - 2);
  spec.max = ends[1]->getInteger(spec.min + 2, greatest);
}

static void readGranularity(const DocNode &node, QuantSpec &spec,
                            bool isWeight) {
  const DocNode *size = node.find("group_size");
  if (const DocNode *given = node.find("granularity")) {
    spec.granularity = static_cast<Granularity>(
        given->getChoice("granularity", granularityNames));
    bool isToken = spec.granularity == Granularity::Token;
    if (isWeight && isToken)
      given->fail("a weight has no tokens; use 'tensor', 'channel' or 'group'");
    if (!isWeight && spec.granularity != Granularity::Tensor &&
        !(isToken && spec.dynamic))
      given->fail("an activation takes 'tensor', or 'token' if it is dynamic");
  } else if (size && isWeight) {
    spec.granularity = Granularity::Group;
  }

  const DocNode *axis = node.find("axis");
  if (spec.granularity != Granularity::Channel) {
    spec.axis.reset();
    if (axis)
      axis->fail("an axis needs a weight with 'granularity: channel'");
  } else if (axis) {
    spec.axis = axis->getInteger(INT8_MIN, INT8_MAX);
  }

  if (spec.granularity != Granularity::Group) {
    spec.groupSize = 0;
    if (size)
      size->fail("a group size needs a weight with 'granularity: group'");
  } else if (size || spec.groupSize == 0) {
    spec.groupSize = size ? size->getInteger(1, INT32_MAX) : defaultGroupSize;
  }
}

static void readObserver(const DocNode &node, QuantSpec &spec) {
  if (const DocNode *given = node.find("observer")) {
    spec.observer = static_cast<ObserverMethod>(
        given->getChoice("observer", observerNames));
    if (spec.dynamic && spec.observer != ObserverMethod::MinMax)
      given->fail("a dynamic activation always takes its whole range");
    spec.observerArguments.clear();
    if (spec.observer == ObserverMethod::MovingAverage)
      spec.observerArguments = {0.01f};
    if (spec.observer == ObserverMethod::Percentile)
      spec.observerArguments = {99.99f};
    if (spec.observer == ObserverMethod::Fixed)
      node.require("limits");
  }

  if (const DocNode *given = node.find("min_scale")) {
    spec.minScale = given->getNumber();
    if (spec.dynamic || !std::isfinite(spec.minScale) || spec.minScale < 0)
      given->fail("'min_scale' takes a number from 0 up, and is not for a "
                  "dynamic activation");
  }

  for (auto [method, key] : llvm::enumerate(argumentKeys)) {
    const DocNode *given = node.find(key);
    if (!given)
      continue;
    if (static_cast<ObserverMethod>(method) != spec.observer)
      given->fail("'" + key + "' needs 'observer: " + observerNames[method] +
                  "'");
    spec.observerArguments.clear();
    for (const DocNode *number : given->getList())
      spec.observerArguments.push_back(number->getNumber());
    if (StringRef wanted =
            checkObserverArguments(spec.observer, spec.observerArguments);
        !wanted.empty())
      given->fail("'" + key + "' takes " + wanted);
  }
}

/// Changes what `node` mentions. Another type brings its own defaults.
static void readSpec(const DocNode &node, QuantSpec &spec, bool isWeight) {
  if (saysNone(node)) {
    spec = {};
    return;
  }
  node.checkKeys({"type", "range", "symmetric", "dynamic", "granularity",
                  "group_size", "observer", "averaging_constant", "percentile",
                  "limits", "axis", "min_scale"});
  const DocNode *typeNode = node.find("type"),
                *dynamicNode = node.find("dynamic");
  DType type = typeNode
                   ? static_cast<DType>(typeNode->getChoice("type", dtypeNames))
                   : spec.type;
  bool dynamic = dynamicNode ? dynamicNode->getBool() : spec.dynamic;
  if (dynamic && isWeight)
    dynamicNode->fail("a weight is constant, so it cannot be dynamic");
  if (type != spec.type || dynamic != spec.dynamic)
    spec = isWeight ? getWeightSpec(type) : getActivationSpec(type, dynamic);

  if (!spec.isInteger())
    return node.checkKeys({"type", "dynamic"});
  if (const DocNode *range = node.find("range"))
    readRange(*range, spec);
  if (const DocNode *symmetric = node.find("symmetric"))
    spec.symmetric = symmetric->getBool();
  readGranularity(node, spec, isWeight);
  readObserver(node, spec);
}

static QConfig readName(const DocNode &node,
                        ArrayRef<std::pair<StringRef, QConfig>> defined) {
  if (saysNone(node))
    return {};
  SmallVector<StringRef> names(llvm::make_first_range(defined));
  llvm::append_range(names, QConfig::getRecipeNames());
  const StringRef *exact = llvm::find(names, node.getString());
  size_t index = exact != names.end() ? exact - names.begin()
                                      : node.getChoice("qconfig", names);
  return index < defined.size() ? defined[index].second
                                : recipes[index - defined.size()].get();
}

QConfig QConfig::read(const DocNode &node,
                      ArrayRef<std::pair<StringRef, QConfig>> defined) {
  if (node.isEmpty() || node.isList())
    node.fail("expected a qconfig, such as 'int8-dynamic' or 'none'");
  if (!node.isMap())
    return readName(node, defined);

  node.checkKeys({"base", "activation", "weight"});
  const DocNode *base = node.find("base");
  QConfig result = base ? readName(*base, defined) : recipes.front().get();
  if (const DocNode *activation = node.find("activation"))
    readSpec(*activation, result.activation, /*isWeight=*/false);
  if (const DocNode *weight = node.find("weight"))
    readSpec(*weight, result.weight, /*isWeight=*/true);
  return result;
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

static json::Value writeSpec(const QuantSpec &spec) {
  json::Object object{{"type", dtypeNames[llvm::to_underlying(spec.type)]}};
  if (spec.dynamic)
    object["dynamic"] = true;
  if (!spec.isInteger())
    return object;
  object["range"] = json::Array{spec.min, spec.max};
  object["symmetric"] = spec.symmetric;
  object["granularity"] =
      granularityNames[llvm::to_underlying(spec.granularity)];
  if (spec.groupSize != 0)
    object["group_size"] = spec.groupSize;
  if (spec.axis)
    object["axis"] = *spec.axis;
  if (spec.minScale != 0)
    object["min_scale"] = spec.minScale;
  object["observer"] = observerNames[llvm::to_underlying(spec.observer)];
  ArrayRef<float> arguments = spec.observerArguments;
  if (!arguments.empty())
    object[argumentKeys[llvm::to_underlying(spec.observer)]] =
        arguments.size() == 1 ? json::Value(arguments.front())
                              : json::Array(arguments);
  return object;
}

json::Value QConfig::toJSON() const {
  for (const Recipe &recipe : recipes)
    if (recipe.get() == *this)
      return recipe.name;
  return json::Object{{"activation", writeSpec(activation)},
                      {"weight", writeSpec(weight)}};
}

std::string QConfig::str() const {
  json::Value value = toJSON();
  if (std::optional<StringRef> name = value.getAsString())
    return name->str();
  return llvm::formatv("{0}", value);
}
