//===- OpPattern.cpp - Trees of ops ---------------------------------------===//

#include "qopt/Config/OpPattern.h"
#include "ObjectType.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Suggest.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qopt;
using llvm::Error;
using Patterns = std::vector<OpPattern>;

static constexpr size_t maxTextSize = 1024, maxAlternatives = 1024;

//===----------------------------------------------------------------------===//
// Text
//===----------------------------------------------------------------------===//

static bool consume(StringRef &rest, StringRef token) {
  rest = rest.ltrim();
  return rest.consume_front(token);
}

static StringRef consumeWord(StringRef &rest) {
  rest = rest.ltrim();
  StringRef word = rest.take_front(rest.find_first_of("()[],|#= \t\r\n"));
  rest = rest.drop_front(word.size());
  return word;
}

static Error expected(StringRef what, StringRef rest) {
  return makeError("expected {0} {1}", what,
                   rest.empty() ? "at the end" : "before '" + rest.str() + "'");
}

static Error checkNames(const OpPattern &node) {
  // Other dialects' ops and the user's module types cannot be listed.
  StringRef name = node.name;
  if (name == "*" || name.contains('.') || !llvm::isLower(name.front()))
    return Error::success();
  if (!isKnownType(name))
    return makeError("there is no op '{0}'{1}", name,
                     suggest(name, getKnownTypes()));

  SmallVector<StringRef> keys{"call", "rank", "tensors"};
  for (auto [kind, attributes] : nn::getLayerKinds())
    if (kind == name)
      llvm::append_range(keys, attributes);
  for (const auto &[key, _] : node.properties)
    if (!llvm::is_contained(keys, key))
      return makeError("{0}", describeUnknown("property", key, keys));
  return Error::success();
}

static Error parseNode(StringRef &rest, OpPattern &node) {
  node.name = consumeWord(rest);
  if (node.name.empty())
    return expected("the name of an op", rest);
  if (consume(rest, "[")) {
    do {
      StringRef key = consumeWord(rest);
      if (!consume(rest, "="))
        return expected("'='", rest);
      node.properties.emplace_back(key, consumeWord(rest).lower());
    } while (consume(rest, ","));
    if (!consume(rest, "]"))
      return expected("']'", rest);
    llvm::sort(node.properties);
  }
  if (consume(rest, "#") && rest.consumeInteger(10, node.result.emplace()))
    return expected("the number of a result", rest);
  return checkNames(node);
}

static Error parseTree(StringRef &rest, Patterns &trees) {
  bool hasOperands = consume(rest, "(");
  do {
    if (Error error = parseNode(rest, trees.emplace_back()))
      return error;
  } while (consume(rest, "|"));
  if (!hasOperands)
    return Error::success();

  while (consume(rest, ",")) {
    Patterns operands;
    if (Error error = parseTree(rest, operands))
      return error;
    if (trees.size() * operands.size() > maxAlternatives)
      return makeError("it has more than {0} alternatives", maxAlternatives);
    for (const OpPattern &tree : std::exchange(trees, {}))
      for (const OpPattern &operand : operands)
        trees.emplace_back(tree).operands.push_back(operand);
  }
  return consume(rest, ")") ? Error::success() : expected("',' or ')'", rest);
}

llvm::Expected<Patterns> OpPattern::parse(StringRef text) {
  if (text.size() > maxTextSize)
    return makeError("it exceeds {0} bytes", maxTextSize);
  Patterns trees;
  if (Error error = parseTree(text, trees))
    return error;
  if (!text.trim().empty())
    return expected("the end", text);
  if (llvm::any_of(trees, [](const OpPattern &p) { return p.name == "*"; }))
    return makeError("its last op cannot be a wildcard");
  return trees;
}

std::string OpPattern::str() const {
  std::string text = name;
  for (auto [index, property] : llvm::enumerate(properties))
    text += (index == 0 ? "[" : ",") + property.first + "=" + property.second;
  if (!properties.empty())
    text += ']';
  if (result)
    text += "#" + std::to_string(*result);
  for (const OpPattern &operand : operands)
    text += ", " + operand.str();
  return operands.empty() ? text : "(" + text + ")";
}

//===----------------------------------------------------------------------===//
// Matching
//===----------------------------------------------------------------------===//

static bool hasName(Operation *op, StringRef name) {
  nn::OriginAttr origin = nn::getOrigin(op);
  return nn::getKind(op) == name || op->getName().getStringRef() == name ||
         (origin && origin.getType() && namesClass(name, origin.getType()));
}

static bool isNumber(Value value) {
  ElementsAttr constant = matchConstant(value);
  return constant && constant.getShapedType().getRank() == 0;
}

static bool hasProperty(Operation *op, StringRef key, StringRef wanted) {
  auto equals = [&](double actual) {
    float number = 0;
    return llvm::to_float(wanted, number) && number == actual;
  };
  if (key == "call") {
    nn::OriginAttr origin = nn::getOrigin(op);
    return namesFunction(wanted, origin && origin.getCall()
                                     ? origin.getCall().getValue()
                                     : nn::getKind(op));
  }
  if (key == "rank") {
    auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
    return type && equals(type.getRank());
  }
  if (key == "tensors")
    return equals(llvm::count_if(nn::getDataUses(op), [](OpOperand &use) {
      return !isNumber(use.get());
    }));

  Attribute attribute = op->getAttr(key);
  if (auto integer = dyn_cast_or_null<IntegerAttr>(attribute))
    return equals(integer.getValue().signedRoundToDouble());
  if (auto real = dyn_cast_or_null<FloatAttr>(attribute))
    return equals(real.getValueAsDouble());
  if (auto list = dyn_cast_or_null<DenseI64ArrayAttr>(attribute))
    return llvm::all_of(list.asArrayRef(), equals);
  if (auto text = dyn_cast_or_null<StringAttr>(attribute))
    return text.getValue().equals_insensitive(wanted);
  return wanted == (attribute ? "true" : "false");
}

static bool matchOp(const OpPattern &pattern, Operation *op,
                    SmallVectorImpl<Operation *> &ops);

static bool matchOperand(const OpPattern &pattern, OpOperand &use,
                         SmallVectorImpl<Operation *> &ops) {
  if (pattern.name == "*")
    return true;
  auto result = dyn_cast<OpResult>(use.get());
  return result && result.getOwner()->hasOneUse() &&
         result.getParentBlock() == use.getOwner()->getBlock() &&
         pattern.result.value_or(result.getResultNumber()) ==
             result.getResultNumber() &&
         matchOp(pattern, result.getOwner(), ops);
}

static bool matchOp(const OpPattern &pattern, Operation *op,
                    SmallVectorImpl<Operation *> &ops) {
  if (op->getNumResults() == 0 || !hasName(op, pattern.name))
    return false;
  for (const auto &[key, value] : pattern.properties)
    if (!hasProperty(op, key, value))
      return false;
  ops.push_back(op);
  if (pattern.operands.empty())
    return true;
  MutableArrayRef<OpOperand> uses = nn::getDataUses(op);
  if (uses.size() != pattern.operands.size())
    return false;
  for (auto [operand, use] : llvm::zip(pattern.operands, uses))
    if (!matchOperand(operand, use, ops))
      return false;
  return true;
}

SmallVector<Operation *> OpPattern::match(Operation *last) const {
  SmallVector<Operation *> ops;
  if (result.value_or(0) >= last->getNumResults() || !matchOp(*this, last, ops))
    return {};
  llvm::sort(ops, [](Operation *a, Operation *b) {
    return a != b && a->isBeforeInBlock(b);
  });
  return ops;
}
