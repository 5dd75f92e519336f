//===- qopt-time.cpp - Time a saved model on its device -------------------===//
//
// It needs only the runtime.
//
//===----------------------------------------------------------------------===//

#include "qopt/Runtime/Session.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <fp16.h>
#include <fstream>
#include <getopt.h>
#include <random>
#include <sstream>
#include <sys/resource.h>

using namespace qopt_runtime;
using Clock = std::chrono::steady_clock;
using std::string;

static constexpr const char *usage =
    R"(usage: qopt-time [OPTION]... FOLDER [SHAPE[=FILE]]...

Times a saved model. Give each input a SHAPE, such as 1x3x224x224, if any has a
dynamic size; that of a scalar is empty. FILE holds its elements, as NumPy's
`tofile` writes them. Without one, floats are random, and all else is 1.

  --threads N   by default, one for each processor
  --runs N      by default, 20
  --entry NAME  by default, the first
  --profile     also give the time of each step
)";

namespace {
struct Options {
  size_t threads = 0, runs = 20;
  string folder, entry;
  bool profiles = false;
  std::vector<string> inputs;
};

struct Input {
  std::vector<int64_t> shape;
  std::vector<char> bytes;
};
} // namespace

static void check(bool succeeded) {
  if (!succeeded)
    throw std::runtime_error(qoptLastError());
}

static int32_t parseCount(const string &text, int32_t least) {
  int32_t count = 0;
  const char *end = text.data() + text.size();
  auto [stop, error] = std::from_chars(text.data(), end, count);
  if (error != std::errc() || stop != end || count < least)
    throw std::runtime_error("'" + text + "' is no whole number from " +
                             std::to_string(least) + " on");
  return count;
}

static Options parseOptions(int argc, char **argv) {
  const std::array<option, 6> known{{{"threads", required_argument, {}, 't'},
                                     {"runs", required_argument, {}, 'r'},
                                     {"entry", required_argument, {}, 'e'},
                                     {"profile", no_argument, {}, 'p'},
                                     {"help", no_argument, {}, 'h'}}};
  Options options;
  int key = 0;
  while ((key = getopt_long(argc, argv, "h", known.data(), nullptr)) != -1) {
    if (key == 't')
      options.threads = parseCount(optarg, 1);
    else if (key == 'r')
      options.runs = parseCount(optarg, 1);
    else if (key == 'e')
      options.entry = optarg;
    else if (key == 'p')
      options.profiles = true;
    else
      break;
  }
  if (key != -1 || optind == argc) {
    std::fputs(usage, key == 'h' ? stdout : stderr);
    std::exit(key == 'h' ? 0 : 2);
  }
  options.folder = argv[optind];
  options.inputs.assign(argv + optind + 1, argv + argc);
  return options;
}

/// Zeros would not do: attention skips all that a mask of them hides.
static void invent(QoptType type, std::vector<char> &bytes) {
  std::minstd_rand engine; // NOLINT(*-random-generator-seed, cert-*)
  auto draw = [&] { return static_cast<float>(engine()) * 0x1p-31f; };
  auto fill = [&](auto make) {
    auto *elements = reinterpret_cast<decltype(make()) *>(bytes.data());
    std::generate_n(elements, bytes.size() / sizeof(*elements), make);
  };
  QoptTensor scalar{"", type, 0, nullptr, nullptr};
  if (type == QoptFloat32)
    fill(draw);
  else if (type == QoptFloat16)
    fill([&] { return fp16_ieee_from_fp32_value(draw()); });
  else if (type == QoptFloat64)
    fill([&] { return double{draw()}; });
  else
    for (size_t i = 0; i < bytes.size(); i += qoptByteSize(&scalar))
      bytes[i] = 1;
}

/// Points `tensor` to the result. `given` may be null.
static Input makeInput(QoptTensor &tensor, const string *given) {
  Input input{{tensor.shape, tensor.shape + tensor.rank}, {}};
  size_t split = given ? given->find('=') : string::npos;
  if (given) {
    input.shape.clear();
    std::istringstream sizes(given->substr(0, split));
    for (string size; std::getline(sizes, size, 'x');)
      input.shape.push_back(parseCount(size, 0));
  }
  if (std::count(input.shape.begin(), input.shape.end(), -1) != 0)
    throw std::runtime_error(string("input '") + tensor.name +
                             "' has a dynamic size; give each input's shape");
  tensor.rank = input.shape.size();
  tensor.shape = input.shape.data();
  size_t size = qoptByteSize(&tensor);
  if (split == string::npos) {
    input.bytes.resize(size);
    invent(tensor.type, input.bytes);
  } else {
    string path = given->substr(split + 1);
    std::ifstream file(path, std::ios::binary);
    if (!file)
      throw std::system_error(errno, std::generic_category(), path);
    input.bytes.resize(size + 1);
    file.read(input.bytes.data(), static_cast<std::streamsize>(size + 1));
    if (static_cast<size_t>(file.gcount()) != size)
      throw std::runtime_error("'" + path + "' must have " +
                               std::to_string(size) + " bytes, for input '" +
                               tensor.name + "'");
  }
  tensor.data = input.bytes.data();
  return input;
}

template <typename Work>
static double measureMilliseconds(Work work) {
  Clock::time_point start = Clock::now();
  check(work());
  return std::chrono::duration<double, std::milli>(Clock::now() - start)
      .count();
}

static void run(const Options &options) {
  Session session;
  double loading = measureMilliseconds([&] {
    return session.load(options.folder, options.threads, options.entry);
  });
  std::vector<QoptTensor> tensors = session.getInputs();
  if (!options.inputs.empty() && options.inputs.size() != tensors.size())
    throw std::runtime_error("the model takes " +
                             std::to_string(tensors.size()) + " inputs, not " +
                             std::to_string(options.inputs.size()));
  std::vector<Input> inputs;
  inputs.reserve(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i)
    inputs.push_back(makeInput(
        tensors[i], options.inputs.empty() ? nullptr : &options.inputs[i]));

  auto runOnce = [&] {
    check(session.reset());
    return measureMilliseconds([&] {
      return session.run(tensors.data(), tensors.size(), [](const auto &) {});
    });
  };
  double first = runOnce();
  std::vector<double> times(options.runs);
  std::generate(times.begin(), times.end(), runOnce);
  std::sort(times.begin(), times.end());
  rusage used{};
  getrusage(RUSAGE_SELF, &used);
  std::printf("processor    %s\nthreads      %zu\nloading      %.3f ms\n"
              "first run    %.3f ms\nmedian run   %.3f ms\n"
              "fastest run  %.3f ms\npeak memory  %ld MiB\n",
              getHostTarget().name,
              options.threads == 0 ? countProcessors() : options.threads,
              loading, first, times[times.size() / 2], times.front(),
              used.ru_maxrss / 1024);

  std::vector<Timing> steps;
  if (options.profiles)
    check(session.profile(
        tensors.data(), tensors.size(), options.runs, [] { return false; },
        steps));
  for (const Timing &step : steps)
    std::printf("%10.3f ms  %-7s  %-20s  %s\n", step.microseconds / 1000,
                step.engine, step.what.c_str(), step.layer.c_str());
}

int main(int argc, char **argv) {
  try {
    run(parseOptions(argc, argv));
  } catch (const std::bad_alloc &) {
    std::fputs("qopt-time: error: the inputs do not fit in memory\n", stderr);
    return 1;
  } catch (const std::exception &error) {
    std::fprintf(stderr, "qopt-time: error: %s\n", error.what());
    return 1;
  }
  return 0;
}
