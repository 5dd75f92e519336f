//===- Statistics.cpp - The statistics file -------------------------------===//

#include "qopt/Config/Statistics.h"

#include "qopt/Support/Error.h"
#include "qopt/Support/Files.h"

#include "llvm/Support/JSON.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
namespace json = llvm::json;

static constexpr llvm::StringLiteral formatName = "qopt-statistics";
static constexpr int64_t formatVersion = 1;
static constexpr int maxNesting = 32;

static bool reject(json::Path path, llvm::StringLiteral problem) {
  path.report(problem);
  return false;
}

static bool readValue(const json::Value &value, ValueStatistics &result,
                      json::Path path) {
  double min = 0, max = 0;
  std::vector<uint64_t> bins, counts;
  json::ObjectMapper mapper(value, path);
  if (!mapper || !mapper.map("min", min) || !mapper.map("max", max) ||
      !mapper.map("bins", bins) || !mapper.map("counts", counts))
    return false;

  result.min = static_cast<float>(min);
  result.max = static_cast<float>(max);
  if (!std::isfinite(result.min) || !std::isfinite(result.max) || min > max)
    return reject(path, "expected a finite min that is at most max");
  if (bins.size() != counts.size())
    return reject(path, "expected as many counts as bins");
  for (auto [bin, count] : llvm::zip(bins, counts)) {
    if (!llvm::isUInt<16>(bin) ||
        !std::isfinite(llvm::bit_cast<float>(static_cast<uint32_t>(bin << 16))))
      return reject(path.field("bins"), "expected bins of finite values");
    result.histogram[bin] += count;
  }
  return true;
}

static bool readStatistics(const json::Value &value, Statistics &result,
                           json::Path path) {
  json::ObjectMapper mapper(value, path);
  if (!mapper.map("model", result.model) ||
      !mapper.map("batches", result.batches))
    return false;
  json::Path observersPath = path.field("observers");
  const json::Object *observers = value.getAsObject()->getObject("observers");
  if (!observers)
    return reject(observersPath, "expected an object");
  return llvm::all_of(*observers, [&](const auto &entry) {
    return readValue(entry.second, result.observers[entry.first.str()],
                     observersPath.field(entry.first));
  });
}

/// The JSON parser recurses, so deep nesting would overflow its stack.
static bool nestsTooDeeply(StringRef text) {
  int depth = 0;
  bool inString = false;
  for (size_t i = 0; i < text.size() && depth <= maxNesting; ++i) {
    if (text[i] == '"')
      inString = !inString;
    else if (inString)
      i += text[i] == '\\';
    else
      depth += (text[i] == '[' || text[i] == '{') -
               (text[i] == ']' || text[i] == '}');
  }
  return depth > maxNesting;
}

static llvm::Expected<Statistics> parse(StringRef text) {
  text.consume_front("\xEF\xBB\xBF"); // The byte order mark that editors add.
  if (nestsTooDeeply(text))
    return makeError("it nests more than {0} levels deep", maxNesting);
  llvm::Expected<json::Value> value = json::parse(text);
  if (!value)
    return makeError("it is not JSON: {0}", llvm::toString(value.takeError()));

  const json::Object *object = value->getAsObject();
  if (!object || object->getString("format") != formatName)
    return makeError("its \"format\" is not \"{0}\"", formatName);
  std::optional<int64_t> version = object->getInteger("version");
  if (!version)
    return makeError("it has no \"version\"");
  if (*version != formatVersion)
    return makeError("it has format version {0}, and this qopt reads version "
                     "{1}",
                     *version, formatVersion);

  Statistics statistics;
  json::Path::Root root("statistics");
  if (!readStatistics(*value, statistics, root))
    return root.getError();
  return statistics;
}

llvm::Expected<Statistics> Statistics::load(StringRef path) {
  auto buffer = readFile(path);
  if (!buffer)
    return buffer.takeError();
  llvm::Expected<Statistics> statistics = parse((*buffer)->getBuffer());
  if (!statistics)
    return makeError("cannot use '{0}' as statistics: {1}", path,
                     llvm::toString(statistics.takeError()));
  return statistics;
}

static json::Value writeValue(const ValueStatistics &value) {
  return json::Object{
      {"min", value.min},
      {"max", value.max},
      {"bins", json::Array(llvm::make_first_range(value.histogram))},
      {"counts", json::Array(llvm::make_second_range(value.histogram))}};
}

llvm::Error Statistics::save(StringRef path) const {
  return writeFile(path, [&](raw_ostream &os) {
    json::OStream stream(os);
    stream.object([&] {
      stream.attribute("format", formatName);
      stream.attribute("version", formatVersion);
      stream.attribute("model", model);
      stream.attribute("batches", batches);
      stream.attributeObject("observers", [&] {
        for (const auto &[name, value] : observers)
          stream.attribute(name, writeValue(value));
      });
    });
    os << '\n';
    return llvm::Error::success();
  });
}
