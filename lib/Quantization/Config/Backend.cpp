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
/// A short pattern may give many trees.
static constexpr size_t maxTrees = 16384;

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

static const Backend &readBuiltin(const DocNode &node) {
  return *Backend::lookUpBuiltin(
      builtinNames[node.getChoice("backend", builtinNames)]);
}

namespace {
/// Fills a backend from the map in its file.
class BackendReader {
public:
  explicit BackendReader(Backend &backend) : backend(backend) {}
  void read(const DocNode &root);

private:
  void readNamedDTypeConfigs(const DocNode &root);
  DTypeConfig readOrLookUpDTypeConfig(const DocNode &node) const;
  void readFusion(const DocNode &node);
  void readPattern(const DocNode &node);
  /// Adds a copy of `pattern` for each tree that `node` describes.
  template <typename Pattern>
  void addTrees(const DocNode &node, Pattern pattern,
                PatternRegistry<Pattern> &registry);
  void noteUnknownNames(const OpPattern &tree, const DocNode &text);
  void markAsInherited();

  Backend &backend;
  /// The backend's dtype configs, by their normalized names.
  llvm::StringMap<const DTypeConfig *> namedConfigs;
  size_t numTrees = 0;
};
} // namespace

void BackendReader::readNamedDTypeConfigs(const DocNode &root) {
  decltype(backend.dtypeConfigs) own;
  if (const DocNode *configs = root.find("dtype_configs"))
    for (auto [name, config] : configs->getEntries())
      own.emplace_back(name->getString(), readDTypeConfig(*config));
  // The first of a name is the one that is found, so these hide the base's.
  backend.dtypeConfigs.insert(backend.dtypeConfigs.begin(), own.begin(),
                              own.end());
  for (const auto &[name, config] : backend.dtypeConfigs)
    namedConfigs.try_emplace(normalizeChoice(name), &config);
}

DTypeConfig BackendReader::readOrLookUpDTypeConfig(const DocNode &node) const {
  if (node.isMap() || namedConfigs.empty())
    return readDTypeConfig(node);
  if (const DTypeConfig *config =
          namedConfigs.lookup(normalizeChoice(node.getString())))
    return *config;
  // The message lists every name, so it is made only for the first error.
  if (!node.hasFailed())
    node.fail(
        describeUnknown("dtype config", node.getString(),
                        llvm::to_vector_of<StringRef>(
                            llvm::make_first_range(backend.dtypeConfigs))));
  return {};
}

void BackendReader::noteUnknownNames(const OpPattern &tree,
                                     const DocNode &text) {
  if (tree.name != "*" && !isKnownType(tree.name))
    backend.unknownNames.try_emplace(tree.name, text.getPlace());
  for (const OpPattern &operand : tree.operands)
    noteUnknownNames(operand, text);
}

template <typename Pattern>
void BackendReader::addTrees(const DocNode &node, Pattern pattern,
                             PatternRegistry<Pattern> &registry) {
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
    noteUnknownNames(tree, text);
    pattern.ops = std::move(tree);
    registry.add(pattern);
  }
}

void BackendReader::readFusion(const DocNode &node) {
  node.checkKeys({"pattern", "fold"});
  FusionPattern pattern;
  if (const DocNode *fold = node.find("fold")) {
    fold->getChoice("fold", {"batch_norm"});
    pattern.fold = nn::foldBatchNorms;
  }
  addTrees(node, pattern, backend.fusions);
}

void BackendReader::readPattern(const DocNode &node) {
  node.checkKeys({"pattern", "dtype_configs", "observation", "weight", "bias"});
  std::vector<DTypeConfig> configs;
  for (const DocNode *config : node.require("dtype_configs").getList())
    configs.push_back(readOrLookUpDTypeConfig(*config));
  QuantPattern pattern;
  pattern.dtypeConfigs = std::move(configs);
  if (const DocNode *observation = node.find("observation"))
    pattern.observation = static_cast<QuantPattern::Observation>(
        observation->getChoice("observation", {"own", "shared"}));
  if (const DocNode *weight = node.find("weight"))
    pattern.weight = weight->getInteger(0, UINT16_MAX);
  if (const DocNode *bias = node.find("bias"))
    pattern.bias = bias->getInteger(0, UINT16_MAX);
  addTrees(node, pattern, backend.patterns);
}

void BackendReader::markAsInherited() {
  backend.fusions.markAsInherited();
  backend.patterns.markAsInherited();
}

void BackendReader::read(const DocNode &root) {
  root.checkVersion();
  root.checkKeys({"name", "base", "dtype_configs", "fusions", "patterns",
                  "guards_accuracy", "fits_chains", "types", "version"});
  if (const DocNode *base = root.find("base")) {
    backend = readBuiltin(*base);
    markAsInherited();
  }
  backend.name = root.require("name").getString();
  if (const DocNode *guards = root.find("guards_accuracy"))
    backend.guardsAccuracy = guards->getBool();
  if (const DocNode *fits = root.find("fits_chains"))
    backend.fitsChains = fits->getBool();
  readNamedDTypeConfigs(root);
  if (const DocNode *fusions = root.find("fusions"))
    for (const DocNode *fusion : fusions->getList())
      readFusion(*fusion);
  if (const DocNode *patterns = root.find("patterns"))
    for (const DocNode *pattern : patterns->getList())
      readPattern(*pattern);
  llvm::StringSet<> declared;
  if (const DocNode *types = root.find("types"))
    for (const DocNode *type : types->getList())
      declared.insert(type->getString());
  backend.unknownNames.remove_if(
      [&](const auto &unknown) { return declared.contains(unknown.first); });
  markAsInherited();
}

llvm::Expected<Backend> Backend::parse(StringRef text, StringRef path) {
  Backend backend;
  if (llvm::Error error = DocNode::parse(text, path, [&](const DocNode &root) {
        if (root.isScalar())
          backend = readBuiltin(root);
        else
          BackendReader(backend).read(root);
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
