//===- Config.cpp - Which qconfig each op gets ----------------------------===//

#include "qopt/Config/Config.h"
#include "ObjectType.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Suggest.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qopt;
using Level = Rule::Level;

std::string Rule::str() const {
  if (level == Level::Global)
    return "global";
  if (level == Level::Order)
    return llvm::formatv("{0}: ({1}, {2}, {3})", getKey(level), path, type,
                         index);
  return (getKey(level) + ": " + (level == Level::Type ? type : path)).str();
}

bool Rule::hasSameKey(const Rule &other) const {
  // A bare function also picks the calls within PyTorch's layers.
  bool sameType =
      type == other.type ||
      (StringRef(type).contains('.') == StringRef(other.type).contains('.') &&
       namesFunction(type, other.type) && namesFunction(other.type, type)) ||
      (!llvm::isLower(getUnqualified(type).data()[0]) &&
       (namesClass(type, other.type) || namesClass(other.type, type)));
  return level == other.level && path == other.path && index == other.index &&
         sameType;
}

const Rule *Config::findSameKey(const Rule &rule) const {
  auto found = llvm::find_if(
      rules, [&](const Rule &other) { return rule.hasSameKey(other); });
  return found == rules.end() ? nullptr : &*found;
}

void Config::addRule(const Rule &rule) {
  if (const Rule *same = findSameKey(rule))
    rules[same - rules.data()] = rule;
  else
    rules.push_back(rule);
}

void Config::addRules(const Config &other) {
  for (const Rule &rule : llvm::drop_begin(other.rules))
    addRule(rule);
  for (const std::string &type : other.declaredTypes)
    if (!isKnownType(type) && !llvm::is_contained(declaredTypes, type))
      declaredTypes.push_back(type);
}

//===----------------------------------------------------------------------===//
// Resolving
//===----------------------------------------------------------------------===//

namespace {
/// What rules see of an op, or of a parameter that is read on its own.
struct Subject {
  explicit Subject(Operation *op);

  /// Nothing if `rule` does not match. Of two rules, the greater rank decides.
  std::optional<std::pair<Level, size_t>> rank(const Rule &rule) const;

  StringRef getParent() const {
    return path.contains('.') ? path.rsplit('.').first : "";
  }

  StringRef path, type, call, kind;
  /// Of an op that has nothing else, with the number that makes it unique.
  StringRef name;
  unsigned index = 0;
  bool inTorchLayer = false, isParameter = false, isFolded = false;
};
} // namespace

/// ONNX exporters write a module's path with slashes, and either form names it.
static bool isWithin(StringRef path, StringRef module) {
  auto separates = [](char x) { return x == '.' || x == '/'; };
  path = path.trim('/');
  module = module.trim('/');
  return !module.empty() &&
         llvm::equal(module, path.take_front(module.size()),
                     [&](char x, char y) {
                       return x == y || (separates(x) && separates(y));
                     }) &&
         (path.size() == module.size() || separates(path[module.size()]));
}

Subject::Subject(Operation *op) : isParameter(!nn::isReported(op)) {
  if (!isParameter)
    kind = nn::getKind(op);
  nn::OriginAttr origin = nn::getOrigin(op);
  if (!origin ||
      !(origin.getModule() || origin.getType() || origin.getCall())) {
    // All that is known of the op is its name, which serves as its path.
    name = nn::getLayerName(op);
    path = name.rsplit('@').first;
    return;
  }
  auto get = [](StringAttr text) { return text ? text.getValue() : ""; };
  path = get(origin.getModule());
  type = get(origin.getType());
  call = get(origin.getCall());
  index = origin.getIndex();
  inTorchLayer = isInTorchLayer(origin);
  isFolded = isParameter && !call.empty();
  isParameter &= !isFolded;
  // As in PyTorch, the model's own class is no type of a module within it.
  if (path.empty() && !type.starts_with("torch.nn."))
    type = "";
}

std::optional<std::pair<Level, size_t>> Subject::rank(const Rule &rule) const {
  auto rankIf = [&](bool matches, size_t closeness = 0) {
    return matches ? std::optional(std::pair(rule.level, closeness))
                   : std::nullopt;
  };
  bool callsFunction =
      !call.empty() && !rule.type.empty() && namesFunction(rule.type, call);
  switch (rule.level) {
  case Level::Global:
    return rankIf(true);
  case Level::Type:
    if (namesClass(rule.type, type))
      return rankIf(true, 2);
    // As in PyTorch, "F.linear" is not the call within nn.Linear; "linear" is.
    if (callsFunction && !(inTorchLayer && StringRef(rule.type).contains('.')))
      return rankIf(true, 1);
    return rankIf(!isParameter && rule.type == kind);
  case Level::Regex:
    // `checkRulesApply` reports a regex that fails.
    return rankIf(llvm::expectedToOptional(rule.regex(path)).value_or(false));
  case Level::Name: {
    if (name.contains('@') ? rule.path == name
                           : !name.empty() && rule.path == (name + "@0").str())
      return rankIf(true, rule.path.size());
    return rankIf(isWithin(path, rule.path),
                  StringRef(rule.path).trim('/').size());
  }
  case Level::Order:
    return rankIf(!isParameter && rule.index == index &&
                  (inTorchLayer
                       ? rule.path == getParent() && namesClass(rule.type, type)
                       : rule.path == path && callsFunction));
  }
  llvm_unreachable("every level is handled");
}

/// The op, the parameters of other modules that it reads, and what has been
/// folded into it.
static SmallVector<Subject, 2> getSubjects(Operation *op) {
  SmallVector<Subject, 2> subjects{Subject(op)};
  for (Value operand : op->getOperands())
    if (Operation *source = operand.getDefiningOp();
        source && source->hasTrait<OpTrait::ConstantLike>() &&
        nn::getOrigin(source))
      subjects.emplace_back(source);
  return subjects;
}

const Rule &Config::resolve(Operation *op) const {
  const Rule *best = &rules.front();
  if (rules.size() == 1)
    return *best;
  std::pair<Level, size_t> bestRank{Level::Global, 0};
  // On equal terms, the owner of a parameter decides.
  SmallVector<Subject, 2> subjects = getSubjects(op);
  for (const Subject &subject : llvm::reverse(subjects))
    for (const Rule &rule : rules)
      if (auto rank = subject.rank(rule);
          rank > bestRank && (!subject.isFolded || rule.qconfig.isNone()))
        std::tie(best, bestRank) = std::pair(&rule, *rank);
  return *best;
}

Rule qopt::makeRuleFor(Operation *op, const QConfig &qconfig) {
  Subject subject(op);
  Rule rule;
  rule.qconfig = qconfig;
  if (!subject.name.empty()) {
    rule.level = Level::Name;
    rule.path = (subject.name + (subject.name.contains('@') ? "" : "@0")).str();
  } else if (!subject.inTorchLayer && subject.call.empty()) {
    rule.level = Level::Name;
    rule.path = subject.path;
  } else {
    rule.level = Level::Order;
    rule.path = subject.inTorchLayer ? subject.getParent() : subject.path;
    rule.type = subject.inTorchLayer ? subject.type : subject.call;
    rule.index = subject.index;
  }
  return rule;
}

bool qopt::namesOpItself(const Rule &rule, Operation *op) {
  Subject subject(op);
  bool isLayer = subject.inTorchLayer || subject.type.empty();
  switch (rule.level) {
  case Level::Order:
    return true;
  case Level::Name:
    return isLayer &&
           (rule.path == subject.path ||
            (!subject.name.empty() &&
             StringRef(rule.path).rsplit('@').first == subject.path));
  case Level::Type:
    return isLayer || !namesClass(rule.type, subject.type);
  default:
    return false;
  }
}

std::vector<std::pair<std::string, QConfig>> Config::flatten() const {
  std::vector<std::pair<std::string, QConfig>> table;
  for (Level level : {Level::Global, Level::Type, Level::Name})
    for (const Rule &rule : rules)
      if (rule.level == level)
        table.emplace_back(rule.type + rule.path, rule.qconfig);
  return table;
}

//===----------------------------------------------------------------------===//
// Checking
//===----------------------------------------------------------------------===//

static llvm::Error describeUnknownType(const Rule &rule,
                                       ArrayRef<Subject> subjects) {
  SmallVector<StringRef> names(getKnownTypes());
  for (const Subject &subject : subjects)
    names.push_back(getUnqualified(subject.type));
  return makeError("{0}there is no type or function '{1}' in PyTorch or in the "
                   "model; list one of your own under 'types'{2}",
                   rule.place, rule.type,
                   suggest(getUnqualified(rule.type), names));
}

static llvm::Error describeUnused(const Rule &rule,
                                  ArrayRef<Subject> subjects) {
  std::vector<std::string> names;
  for (const Subject &subject : subjects) {
    if (rule.level != Level::Order)
      for (StringRef path = subject.path; !path.empty();
           path = path.contains('.') ? path.rsplit('.').first : "")
        names.push_back(path.str());
    else if (!subject.isParameter)
      names.push_back(llvm::formatv(
          "({0}, {1}, {2})",
          subject.inTorchLayer ? subject.getParent() : subject.path,
          subject.inTorchLayer ? getUnqualified(subject.type) : subject.call,
          subject.index));
  }
  std::string given =
      rule.level != Level::Order
          ? rule.path
          : llvm::formatv("({0}, {1}, {2})", rule.path,
                          getUnqualified(rule.type), rule.index);
  return makeError("{0}the rule '{1}' matches no op{2} (A module that computes "
                   "nothing in eval mode, "
                   "such as a dropout, has no op.)",
                   rule.place, rule.str(),
                   suggest(given,
                           SmallVector<StringRef>(names.begin(), names.end()),
                           /*always=*/true));
}

static llvm::Error checkRegex(const Rule &rule, ArrayRef<Subject> subjects) {
  for (const Subject &subject : subjects)
    if (llvm::Error error = rule.regex(subject.path).takeError())
      return makeError("{0}cannot use the regex '{1}' on '{2}': {3}",
                       rule.place, rule.path, subject.path,
                       llvm::toString(std::move(error)));
  return llvm::Error::success();
}

llvm::Error Config::checkRulesApply(Operation *root,
                                    const Config *known) const {
  if (rules.size() == 1)
    return llvm::Error::success();
  std::vector<Subject> subjects;
  root->walk([&](Operation *op) {
    if (nn::isReported(op))
      llvm::append_range(subjects, getSubjects(op));
  });
  for (const Rule &rule : llvm::drop_begin(rules)) {
    if (rule.regex)
      if (llvm::Error error = checkRegex(rule, subjects))
        return error;
    if ((known && known->findSameKey(rule)) ||
        llvm::any_of(subjects, [&](const Subject &s) { return s.rank(rule); }))
      continue;
    if (rule.level != Level::Type)
      return describeUnused(rule, subjects);
    if (!isKnownType(rule.type) &&
        !llvm::is_contained(declaredTypes, rule.type))
      return describeUnknownType(rule, subjects);
  }
  return llvm::Error::success();
}

llvm::Error Config::narrow(const Config &prepared) {
  for (const Rule &rule : rules) {
    const Rule *before = prepared.findSameKey(rule);
    if (before && before->qconfig == rule.qconfig)
      continue;
    if (rule.level == Level::Global)
      return makeError("{0}'global' must be as it was to prepare, {1}",
                       rule.place, before->qconfig.str());
    if (!rule.qconfig.isNone())
      return makeError("{0}the rule '{1}' {2}, so it can only say 'none'; "
                       "prepare the model again for anything else",
                       rule.place, rule.str(),
                       before ? "differs from the one that prepared the model"
                              : "did not prepare the model");
  }
  for (const Rule &rule : prepared.rules) {
    if (findSameKey(rule))
      continue;
    if (rule.level != Level::Order)
      return makeError("the config lacks the rule '{0}', which prepared the "
                       "model; keep it, or set it to 'none'",
                       rule.str());
    rules.push_back(rule);
  }
  return llvm::Error::success();
}
