//===- Backend.cpp - What a backend can fuse and quantize -----------------===//

#include "qopt/Config/Backend.h"
#include "Document.h"
#include "ObjectType.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Files.h"
#include "qopt/Support/Suggest.h"

#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace mlir::qopt;

static constexpr std::array<StringRef, 2> builtinNames{"xnnpack", "executorch"};
/// A short pattern may give many trees, and each has its own dtype configs.
static constexpr size_t maxTrees = 16384, maxDTypeConfigs = 256;

bool DTypeConfig::fits(const QConfig &qconfig, bool hasWeight,
                       bool hasFloatInput) const {
  DType activation = qconfig.activation.type;
  if (hasWeight && !llvm::is_contained(weight, qconfig.weight.type))
    return false;
  if (!hasFloatInput)
    return hasWeight;
  if (dynamic != qconfig.activation.dynamic ||
      !llvm::is_contained(input, activation))
    return false;
  if (dynamic)
    return llvm::is_contained(output, DType::F32);
  bool isHalf = activation == DType::F16 && qconfig.weight.type == DType::F16;
  return llvm::is_contained(output, activation) &&
         (!hasWeight ||
          llvm::is_contained(bias, isHalf ? DType::F16 : DType::F32));
}

static DTypeConfig readDTypeConfig(const DocNode &node) {
  node.checkKeys({"input", "output", "weight", "bias", "dynamic", "per_token"});
  auto readChoices = [&](StringRef key, DTypeConfig::Choices &choices) {
    if (const DocNode *list = node.find(key))
      choices =
          llvm::map_to_vector<3>(list->getList(), [](const DocNode *type) {
            return static_cast<DType>(type->getChoice("type", dtypeNames));
          });
  };
  DTypeConfig config;
  readChoices("input", config.input);
  readChoices("output", config.output);
  readChoices("weight", config.weight);
  readChoices("bias", config.bias);
  config.dynamic = node.find("dynamic") && node.find("dynamic")->getBool();
  config.perToken = node.find("per_token") && node.find("per_token")->getBool();
  return config;
}

static void noteUnknownNames(const OpPattern &tree, const DocNode &text,
                             Backend &backend) {
  if (tree.name != "*" && !isKnownType(tree.name))
    backend.unknownNames.try_emplace(tree.name, text.getPlace());
  for (const OpPattern &operand : tree.operands)
    noteUnknownNames(operand, text, backend);
}

/// Adds a copy of `pattern` for each tree that `node` describes, and counts
/// them in `numTrees`.
template <typename Pattern>
static void addTrees(const DocNode &node, Pattern pattern,
                     PatternRegistry<Pattern> &registry, Backend &backend,
                     size_t &numTrees) {
  const DocNode &text = node.require("pattern");
  if (text.hasFailed())
    return;
  auto trees = OpPattern::parse(text.getString());
  if (!trees)
    return text.fail("cannot read the pattern '" + text.getString() +
                     "': " + llvm::toString(trees.takeError()));
  numTrees += trees->size();
  if (numTrees > maxTrees)
    return text.fail("the patterns up to here have more than " +
                     Twine(maxTrees) + " alternatives in all");
  for (OpPattern &tree : *trees) {
    noteUnknownNames(tree, text, backend);
    pattern.ops = std::move(tree);
    registry.add(pattern);
  }
}

static void readFusion(const DocNode &node, Backend &backend,
                       size_t &numTrees) {
  node.checkKeys({"pattern", "fold"});
  FusionPattern pattern;
  if (const DocNode *fold = node.find("fold")) {
    fold->getChoice("fold", {"batch_norm"});
    pattern.fold = nn::foldBatchNorms;
  }
  addTrees(node, pattern, backend.fusions, backend, numTrees);
}

/// The items of a list of dtype configs, or the entries of a map of them.
template <typename Item>
static ArrayRef<Item> limitDTypeConfigs(const DocNode &node,
                                        ArrayRef<Item> items) {
  if (items.size() > maxDTypeConfigs)
    node.fail("there are more than " + Twine(maxDTypeConfigs) +
              " dtype configs");
  return node.hasFailed() ? ArrayRef<Item>() : items;
}

static void readPattern(const DocNode &node, Backend &backend,
                        size_t &numTrees) {
  node.checkKeys({"pattern", "dtype_configs", "observation", "weight", "bias"});
  QuantPattern pattern;
  SmallVector<StringRef> names(llvm::make_first_range(backend.dtypeConfigs));
  const DocNode &list = node.require("dtype_configs");
  std::vector<const DocNode *> configs = list.getList();
  for (const DocNode *config : limitDTypeConfigs(list, ArrayRef(configs))) {
    if (config->isMap() || names.empty())
      pattern.dtypeConfigs.push_back(readDTypeConfig(*config));
    else
      pattern.dtypeConfigs.push_back(
          backend.dtypeConfigs[config->getChoice("dtype config", names)]
              .second);
  }
  if (const DocNode *observation = node.find("observation"))
    pattern.observation = static_cast<QuantPattern::Observation>(
        observation->getChoice("observation", {"own", "shared"}));
  if (const DocNode *weight = node.find("weight"))
    pattern.weight = weight->getInteger(0, UINT16_MAX);
  if (const DocNode *bias = node.find("bias"))
    pattern.bias = bias->getInteger(0, UINT16_MAX);
  addTrees(node, pattern, backend.patterns, backend, numTrees);
}

static const Backend &readBuiltin(const DocNode &node) {
  return *Backend::lookUpBuiltin(
      builtinNames[node.getChoice("backend", builtinNames)]);
}

static void markAsInherited(Backend &backend) {
  backend.fusions.markAsInherited();
  backend.patterns.markAsInherited();
}

static void read(const DocNode &root, Backend &backend) {
  root.checkVersion();
  root.checkKeys({"name", "base", "dtype_configs", "fusions", "patterns",
                  "guards_accuracy", "fits_chains", "types", "version"});
  if (const DocNode *base = root.find("base")) {
    backend = readBuiltin(*base);
    markAsInherited(backend);
  }
  backend.name = root.require("name").getString();
  if (const DocNode *guards = root.find("guards_accuracy"))
    backend.guardsAccuracy = guards->getBool();
  if (const DocNode *fits = root.find("fits_chains"))
    backend.fitsChains = fits->getBool();
  // The first of a name is the one that is found, so these hide the base's.
  if (const DocNode *configs = root.find("dtype_configs"))
    for (auto [name, config] :
         llvm::reverse(limitDTypeConfigs(*configs, configs->getEntries())))
      backend.dtypeConfigs.emplace(backend.dtypeConfigs.begin(),
                                   name->getString(), readDTypeConfig(*config));
  size_t numTrees = 0;
  if (const DocNode *fusions = root.find("fusions"))
    for (const DocNode *fusion : fusions->getList())
      readFusion(*fusion, backend, numTrees);
  if (const DocNode *patterns = root.find("patterns"))
    for (const DocNode *pattern : patterns->getList())
      readPattern(*pattern, backend, numTrees);
  llvm::StringSet<> declared;
  if (const DocNode *types = root.find("types"))
    for (const DocNode *type : types->getList())
      declared.insert(type->getString());
  backend.unknownNames.remove_if(
      [&](const auto &unknown) { return declared.contains(unknown.first); });
  markAsInherited(backend);
}

llvm::Expected<Backend> Backend::parse(StringRef text, StringRef path) {
  Backend backend;
  if (llvm::Error error = DocNode::parse(text, path, [&](const DocNode &root) {
        if (root.isScalar())
          backend = readBuiltin(root);
        else
          read(root, backend);
      }))
    return error;
  backend.source = text;
  return backend;
}

llvm::Expected<Backend> Backend::load(StringRef nameOrPath) {
  if (Backend *builtin = lookUpBuiltin(nameOrPath))
    return *builtin;
  if (!looksLikePath(nameOrPath))
    return makeError("{0}",
                     describeUnknown("backend", nameOrPath, builtinNames));
  auto file = readFile(nameOrPath, DocNode::maxMebibytes);
  if (!file)
    return file.takeError();
  return parse((*file)->getBuffer(), nameOrPath);
}

llvm::Error Backend::checkNamesExist(Operation *root) const {
  for (const auto &[unknown, place] : unknownNames) {
    OpPattern alone;
    alone.name = unknown;
    auto stopAtMatch = [&](Operation *op) {
      return alone.match(op).empty() ? WalkResult::advance()
                                     : WalkResult::interrupt();
    };
    // A dialect that this model does not use is not loaded, and has no ops yet.
    MLIRContext *context = root->getContext();
    StringRef dialect = StringRef(unknown).split('.').first;
    bool isUnloaded =
        !context->getLoadedDialect(dialect) &&
        context->getDialectRegistry().getDialectAllocator(dialect);
    if (isUnloaded || context->isOperationRegistered(unknown) ||
        root->walk(stopAtMatch).wasInterrupted())
      continue;
    return makeError(
        "{0}there is no op or module type '{1}'{2}. If only this "
        "model lacks it, list it under 'types'",
        place, unknown,
        StringRef(suggest(getUnqualified(unknown), getKnownTypes()))
            .rtrim('.'));
  }
  return llvm::Error::success();
}
