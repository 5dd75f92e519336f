//===- ConfigFile.cpp - Read and write configs ----------------------------===//

#include "Document.h"

#include "PythonRegex.h"
#include "qopt/Config/Config.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Files.h"
#include "qopt/Support/Suggest.h"

using namespace mlir;
using namespace mlir::qopt;
using Level = Rule::Level;
namespace json = llvm::json;

static constexpr std::array<Level, 4> specificLevels{Level::Type, Level::Regex,
                                                     Level::Name, Level::Order};

StringRef Rule::getKey(Level level) {
  static constexpr std::array<StringRef, 5> keys{
      "global", "object_type", "module_name_regex", "module_name",
      "module_name_object_type_order"};
  return keys[llvm::to_underlying(level)];
}

/// The parts of each rule in a section, with the qconfig last. A section is a
/// map, or a list of lists as PyTorch's `to_dict` writes.
static std::vector<std::vector<const DocNode *>> getRows(const DocNode &section,
                                                         Level level) {
  std::vector<std::vector<const DocNode *>> rows;
  if (level != Level::Order && !section.isList()) {
    for (auto [key, value] : section.getEntries())
      rows.push_back({key, value});
    return rows;
  }
  for (const DocNode *row : section.getList()) {
    if (level == Level::Order)
      rows.push_back(row->getTuple(4, "[layer1.0, add, 0, none]"));
    else if (!row->isMap())
      rows.push_back(row->getTuple(2, "[fc, none]"));
    else
      llvm::append_range(rows, getRows(*row, level));
  }
  return rows;
}

static Rule readKey(ArrayRef<const DocNode *> row, Level level) {
  Rule rule;
  rule.level = level;
  rule.place = row[0]->getPlace();
  (level == Level::Type ? rule.type : rule.path) = row[0]->getString();
  if (level == Level::Order) {
    rule.type = row[1]->getString();
    rule.index = row[2]->getInteger(0, INT32_MAX);
  }
  if (level == Level::Regex)
    if (llvm::Error error = compilePythonRegex(rule.path).moveInto(rule.regex))
      row[0]->fail("cannot use the regex '" + rule.path +
                   "': " + llvm::toString(std::move(error)));
  return rule;
}

void Config::read(const DocNode &root) {
  if (root.isEmpty())
    return root.fail("the config is empty; start with 'global: int8-static'");
  if (root.isScalar()) {
    rules.front().qconfig = QConfig::read(root, {});
    return;
  }
  root.checkVersion();
  SmallVector<StringRef> keys{"global"};
  llvm::append_range(keys, llvm::map_range(specificLevels, Rule::getKey));
  keys.append({"qconfigs", "types", "version"});
  root.checkKeys(keys);

  SmallVector<std::pair<StringRef, QConfig>> defined;
  if (const DocNode *section = root.find("qconfigs"))
    for (auto [name, value] : section->getEntries())
      defined.emplace_back(name->getString(), QConfig::read(*value, defined));
  if (const DocNode *types = root.find("types"))
    for (const DocNode *type : types->getList())
      declaredTypes.emplace_back(type->getString());
  if (const DocNode *global = root.find("global")) {
    rules.front().qconfig = QConfig::read(*global, defined);
    rules.front().place = global->getPlace();
  }

  for (Level level : specificLevels) {
    const DocNode *section = root.find(Rule::getKey(level));
    if (!section)
      continue;
    for (ArrayRef<const DocNode *> row : getRows(*section, level)) {
      Rule rule = readKey(row, level);
      rule.qconfig = QConfig::read(*row.back(), defined);
      if (const Rule *same = findSameKey(rule);
          same && same->qconfig != rule.qconfig)
        row[0]->fail("'" + rule.str() + "' contradicts '" + same->str() +
                     "'; keep one");
      rules.push_back(std::move(rule));
    }
  }
}

llvm::Expected<Config> Config::parse(StringRef text, StringRef path) {
  Config config;
  if (llvm::Error error = DocNode::parse(
          text, path, [&](const DocNode &root) { config.read(root); }))
    return error;
  return config;
}

llvm::Expected<Config> Config::load(StringRef recipeOrPath) {
  if (std::optional<QConfig> recipe = QConfig::lookUpRecipe(recipeOrPath)) {
    Config config;
    config.rules.front().qconfig = *recipe;
    return config;
  }
  if (!looksLikePath(recipeOrPath))
    return makeError("{0}", describeUnknown("recipe", recipeOrPath,
                                            QConfig::getRecipeNames()));
  auto file = readFile(recipeOrPath, DocNode::maxMebibytes);
  if (!file)
    return file.takeError();
  return parse((*file)->getBuffer(), recipeOrPath);
}

std::string Config::serialize() const {
  if (rules.size() == 1 && rules.front().qconfig.isRecipe())
    return rules.front().qconfig.str();
  return llvm::formatv("{0}", toJSON());
}

json::Value Config::toJSON() const {
  json::Object object{{"version", 1},
                      {"global", rules.front().qconfig.toJSON()}};
  if (!declaredTypes.empty())
    object["types"] = json::Array(declaredTypes);
  // Lists keep the order of the rules, which an object would lose.
  for (const Rule &rule : llvm::drop_begin(rules)) {
    json::Array row{rule.level == Level::Type ? rule.type : rule.path};
    if (rule.level == Level::Order) {
      row.push_back(rule.type);
      row.push_back(rule.index);
    }
    row.push_back(rule.qconfig.toJSON());
    object.try_emplace(Rule::getKey(rule.level), json::Array())
        .first->second.getAsArray()
        ->push_back(std::move(row));
  }
  return object;
}
