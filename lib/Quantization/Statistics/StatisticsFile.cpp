//===- StatisticsFile.cpp - Read and write statistics ---------------------===//

#include "qopt/Quantization/Statistics.h"

#include "qopt/Support/Error.h"
#include "qopt/Support/Files.h"
#include "qopt/Support/Nesting.h"

#include "llvm/Support/JSON.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
namespace json = llvm::json;

static constexpr llvm::StringLiteral formatName = "qopt-statistics";
static constexpr int64_t formatVersion = 2;
static constexpr size_t maxNesting = 32, maxMebibytes = 2048;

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
        !std::isfinite(static_cast<float>(row[0])) ||
        !std::isfinite(static_cast<float>(row[1])) || row[3] < 0 ||
        result.channelCount == 0)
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
  if (!mapper.map("model", result.model.layers) ||
      !mapper.mapOptional("graph", result.model.graph) ||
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

static llvm::Expected<Statistics> parse(StringRef text) {
  text.consume_front("\xEF\xBB\xBF"); // The byte order mark that editors add.
  if (llvm::Error error = checkNesting(text, maxNesting))
    return error;
  llvm::Expected<json::Value> value = json::parse(text);
  if (!value)
    return makeError("it is not JSON: {0}", llvm::toString(value.takeError()));

  const json::Object *object = value->getAsObject();
  if (!object || object->getString("format") != formatName)
    return makeError("its \"format\" is not \"{0}\"", formatName);
  std::optional<int64_t> version = object->getInteger("version");
  if (!version)
    return makeError("it has no \"version\"");
  if (*version < 1 || *version > formatVersion)
    return makeError("it has format version {0}, and this qopt reads up to "
                     "version {1}",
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
    auto buffer = readFile(path, maxMebibytes);
    if (!buffer)
      return buffer.takeError();
    llvm::Expected<Statistics> shard = parse((*buffer)->getBuffer());
    if (llvm::Error error = shard ? all.merge(*shard) : shard.takeError())
      return makeError("cannot use '{0}' as statistics: {1}", path,
                       llvm::toString(std::move(error)));
  }
  return all;
}

/// "-0" would read back as the integer 0, so zero is written without a sign.
static json::Value writeNumber(double x) { return x == 0 ? 0.0 : x; }

static json::Array writeNumbers(ArrayRef<double> numbers) {
  return json::Array(llvm::map_range(numbers, writeNumber));
}

static json::Value writeValue(const ValueStatistics &value) {
  json::Object object{
      {"min", writeNumber(value.min)},
      {"max", writeNumber(value.max)},
      {"bins", json::Array(llvm::make_first_range(value.histogram))},
      {"counts", json::Array(llvm::make_second_range(value.histogram))}};
  if (const std::optional<MovingAverage> &average = value.average)
    object["average"] =
        writeNumbers({average->rate, average->min, average->max});
  if (!value.channels.empty()) {
    json::Array rows;
    for (auto [min, max, sum, sumOfSquares] : value.channels)
      rows.push_back(writeNumbers({min, max, sum, sumOfSquares}));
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
      stream.attribute("model", model.layers);
      stream.attribute("graph", model.graph);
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
