//===- BindExecutable.cpp - Running, saving and loading -------------------===//

#include "Bindings.h"

#include "qopt/CodeGen/Executable.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

using namespace mlir;
using namespace mlir::qopt;
namespace dlpack = nanobind::dlpack;

/// Indexed by `QoptType`.
static constexpr std::array<dlpack::dtype, 8> dtypes{
    nb::dtype<float>(),
    dlpack::dtype{uint8_t(dlpack::dtype_code::Float), 16, 1},
    nb::dtype<double>(),
    nb::dtype<bool>(),
    nb::dtype<int8_t>(),
    nb::dtype<int16_t>(),
    nb::dtype<int32_t>(),
    nb::dtype<int64_t>()};

static SmallVector<QoptTensor, 8> view(const std::vector<InputArray> &arrays) {
  return llvm::map_to_vector<8>(arrays, [](const InputArray &array) {
    const auto *type = llvm::find(dtypes, array.dtype());
    if (type == dtypes.end())
      throw Refusal("an input has a type that the runtime lacks");
    return QoptTensor{nullptr, static_cast<QoptType>(type - dtypes.begin()),
                      array.ndim(), array.shape_ptr(), array.data()};
  });
}

namespace {
struct Output {
  QoptType type;
  SmallVector<size_t> shape;
  std::unique_ptr<void, decltype(&free)> data;
};
} // namespace

static nb::list run(Executable &self, const std::vector<InputArray> &arrays) {
  SmallVector<QoptTensor, 8> inputs = view(arrays);
  SmallVector<Output, 4> outputs;
  {
    nb::gil_scoped_release release;
    check(self.run(inputs, [&](ArrayRef<QoptTensor> results) -> llvm::Error {
      for (const QoptTensor &result : results) {
        size_t bytes = qoptByteSize(&result);
        outputs.push_back({result.type,
                           {result.shape, result.shape + result.rank},
                           {malloc(std::max<size_t>(bytes, 1)), free}});
        if (!outputs.back().data)
          return llvm::createStringError("out of memory");
        std::memcpy(outputs.back().data.get(), result.data, bytes);
      }
      return llvm::Error::success();
    }));
  }
  nb::list list;
  for (auto &[type, shape, data] : outputs) {
    nb::capsule owner(data.get(), [](void *bytes) noexcept { free(bytes); });
    list.append(nb::ndarray<nb::numpy>(data.release(), shape.size(),
                                       shape.data(), owner, nullptr,
                                       dtypes[type]));
  }
  return list;
}

static std::vector<std::tuple<std::string, std::string, std::vector<int64_t>>>
describe(ArrayRef<QoptTensor> tensors) {
  decltype(describe({})) descriptions;
  for (const QoptTensor &tensor : tensors)
    descriptions.emplace_back(tensor.name, qoptTypeName(tensor.type),
                              ArrayRef(tensor.shape, tensor.rank).vec());
  return descriptions;
}

static std::vector<std::tuple<std::string, std::string, bool, double>>
profile(const Executable &self, const std::vector<InputArray> &arrays,
        size_t runs) {
  decltype(profile(self, arrays, runs)) rows;
  for (const auto &[layer, what, isDelegated, time] :
       runInterruptibly([&] { return self.profile(view(arrays), runs); }))
    rows.emplace_back(layer, what, isDelegated, time);
  return rows;
}

void qopt::bindExecutable(nb::module_ &module) {
  nb::enum_<Executable::Mode>(module, "Mode")
      .value("AS_IT_STANDS", Executable::Mode::AsItStands)
      .value("REFERENCE", Executable::Mode::Reference)
      .value("CALIBRATE", Executable::Mode::Calibrate);

  nb::class_<Executable>(module, "Executable")
      .def_static(
          "load",
          [](const nb::bytes &folder, size_t threads) {
            return check(Executable::load(getPath(folder), threads));
          },
          WithoutGIL())
      .def("save",
           [](const Executable &self, const nb::bytes &folder,
              const std::string &cpu, const std::string &notes) {
             StringRef path = getPath(folder);
             runInterruptibly([&] { return self.save(path, cpu, notes); });
           })
      .def("notes",
           [](const Executable &self) { return self.getNotes().str(); })
      .def("inputs",
           [](const Executable &self) { return describe(self.getInputs()); })
      .def("outputs",
           [](const Executable &self) { return describe(self.getOutputs()); })
      .def("written_inputs",
           [](const Executable &self) {
             return ArrayRef<size_t>(self.getWrittenInputs()).vec();
           })
      .def("size", &Executable::getSize)
      .def("runs", &Executable::getNumRuns, WithoutGIL())
      .def("statistics", &Executable::getStatistics, WithoutGIL())
      .def(
          "reset", [](Executable &self) { check(self.reset()); }, WithoutGIL())
      .def("run", run)
      .def("profile", profile);
}
