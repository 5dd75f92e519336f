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

static bool readChannels(json::ObjectMapper &mapper, ValueStatistics &result,
                         json::Path path) {
  std::vector<std::vector<double>> rows;
  if (!mapper.mapOptional("channels", rows) ||
      !mapper.mapOptional("channel_count", result.channelCount))
    return false;
  for (const std::vector<double> &row : rows) {
    if (row.size() != 4 ||
        !llvm::all_of(row, [](double x) { return std::isfinite(x); }) ||
        row[3] < 0 || result.channelCount == 0)
      return reject(
          path.field("channels"),
          "expected a min, a max, a sum and a sum of squares, with a count");
    result.channels.push_back({static_cast<float>(row[0]),
                               static_cast<float>(row[1]), row[2], row[3]});
  }
  return true;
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
  std::optional<std::vector<double>> average;
  if (!mapper.map("average", average) || !readChannels(mapper, result, path))
    return false;
  if (average) {
    std::vector<float> numbers(average->begin(), average->end());
    if (numbers.size() != 3 ||
        !llvm::all_of(numbers, [](float x) { return std::isfinite(x); }))
      return reject(path.field("average"), "expected a rate, a min and a max");
    result.average = {numbers[0], numbers[1], numbers[2]};
  }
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
  json::Path valuesPath = path.field("values");
  const json::Object *values = value.getAsObject()->getObject("values");
  if (!values)
    return reject(valuesPath, "expected an object");
  return llvm::all_of(*values, [&](const auto &entry) {
    return readValue(entry.second, result.values[entry.first.str()],
                     valuesPath.field(entry.first));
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

llvm::Expected<Statistics> Statistics::load(ArrayRef<std::string> paths) {
  Statistics all;
  for (const std::string &path : paths) {
    auto buffer = readFile(path);
    if (!buffer)
      return buffer.takeError();
    llvm::Expected<Statistics> shard = parse((*buffer)->getBuffer());
    if (llvm::Error error = shard ? all.merge(*shard) : shard.takeError())
      return makeError("cannot use '{0}' as statistics: {1}", path,
                       llvm::toString(std::move(error)));
  }
  return all;
}

void ValueStatistics::include(const ValueStatistics &other) {
  min = std::min(min, other.min);
  max = std::max(max, other.max);
  for (auto [bin, count] : other.histogram)
    histogram[bin] += count;
}

static void mergeChannels(ValueStatistics &value,
                          const ValueStatistics &added) {
  if (value.channels.size() != added.channels.size())
    return value.channels.clear();
  value.channelCount += added.channelCount;
  for (auto [own, theirs] : llvm::zip(value.channels, added.channels))
    own = {std::min(own.min, theirs.min), std::max(own.max, theirs.max),
           own.sum + theirs.sum, own.sumOfSquares + theirs.sumOfSquares};
}

llvm::Error Statistics::merge(const Statistics &other) {
  if (!model.empty() && !other.model.empty() && model != other.model)
    return makeError("the statistics are of another model ({0}, not {1})",
                     other.model, model);
  if (model.empty())
    model = other.model;
  batches += other.batches;
  double share = static_cast<double>(other.batches) /
                 static_cast<double>(std::max<uint64_t>(batches, 1));
  for (const auto &[name, added] : other.values) {
    auto [entry, isNew] = values.try_emplace(name, added);
    if (isNew)
      continue;
    ValueStatistics &value = entry->second;
    value.include(added);
    mergeChannels(value, added);
    // Shards have no order, so their averages count by their batches.
    if (value.average && added.average &&
        value.average->rate == added.average->rate) {
      auto mix = [&](float &own, float theirs) {
        own = static_cast<float>(own * (1 - share) + theirs * share);
      };
      mix(value.average->min, added.average->min);
      mix(value.average->max, added.average->max);
    } else {
      value.average.reset();
    }
  }
  return llvm::Error::success();
}

static json::Value writeValue(const ValueStatistics &value) {
  json::Object object{
      {"min", value.min},
      {"max", value.max},
      {"bins", json::Array(llvm::make_first_range(value.histogram))},
      {"counts", json::Array(llvm::make_second_range(value.histogram))}};
  if (const std::optional<MovingAverage> &average = value.average)
    object["average"] = json::Array{average->rate, average->min, average->max};
  if (!value.channels.empty()) {
    json::Array rows;
    for (auto [min, max, sum, sumOfSquares] : value.channels)
      rows.push_back(json::Array{min, max, sum, sumOfSquares});
    object["channels"] = std::move(rows);
    object["channel_count"] = value.channelCount;
  }
  return object;
}

llvm::Error Statistics::save(StringRef path) const {
  return writeFile(path, [&](raw_ostream &os) {
    json::OStream stream(os);
    stream.object([&] {
      stream.attribute("format", formatName);
      stream.attribute("version", formatVersion);
      stream.attribute("model", model);
      stream.attribute("batches", batches);
      stream.attributeObject("values", [&] {
        for (const auto &[name, value] : values)
          stream.attribute(name, writeValue(value));
      });
    });
    os << '\n';
    return llvm::Error::success();
  });
}
