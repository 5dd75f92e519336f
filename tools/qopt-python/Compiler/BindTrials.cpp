//===- BindTrials.cpp - Measuring and repairing ---------------------------===//

#include "Bindings.h"

#include "qopt/Driver/Repair.h"
#include "qopt/Support/Error.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

using namespace mlir;
using namespace mlir::qopt;
using qopt_runtime::Session;
using Arrays = std::vector<InputArray>;

/// Calls Python from work that runs without the GIL. An exception is raised
/// again once that work has failed.
static llvm::Error callBack(function_ref<void()> call) {
  nb::gil_scoped_acquire acquire;
  try {
    call();
    return llvm::Error::success();
  } catch (nb::python_error &error) {
    error.restore();
    return makeError("Python has raised an exception");
  }
}

static nb::list copyToNumPy(ArrayRef<Array> arrays) {
  nb::list list;
  for (const Array &array : arrays) {
    std::vector<size_t> shape(array.shape.begin(), array.shape.end());
    // NumPy takes a null pointer to mean that it should allocate.
    static const char nothing = 0;
    list.append(nb::ndarray<nb::numpy, nb::ro>(
                    array.data.empty() ? &nothing : array.data.data(),
                    shape.size(), shape.data(), nb::handle(), nullptr,
                    dtypes[array.type])
                    .cast(nb::rv_policy::reference)
                    .attr("copy")());
  }
  return list;
}

static void bindSamples(nb::module_ &module) {
  nb::class_<Samples>(module, "Samples")
      .def(nb::init<bool, bool>(), nb::arg("is_sequence"),
           nb::arg("keeps_all") = false)
      .def_ro("is_sequence", &Samples::isSequence)
      .def("__len__", [](const Samples &self) { return self.kept.size(); })
      .def("offer",
           [](Samples &self, const Arrays &inputs, const Arrays &results,
              size_t entry) { self.offer(view(inputs), view(results), entry); })
      .def("get",
           [](const Samples &self, size_t index) {
             const Sample &sample = self.kept.at(index);
             return std::tuple(copyToNumPy(sample.inputs),
                               copyToNumPy(sample.results), sample.entry);
           })
      .def("set_results", [](Samples &self, size_t index, const Arrays &given) {
        for (auto [result, tensor] :
             llvm::zip_equal(self.kept.at(index).results, view(given)))
          result = Array::copy(tensor);
      });

  nb::class_<Judge>(module, "Judge")
      .def(nb::new_([](const Samples &samples, const Graph &graph) {
        return new Judge(samples, graph.getModule());
      }))
      .def("score", [](const Judge &self, Session &model) {
        return toDecibels(
            runInterruptibly([&] { return self.measure(model); }).getNoise());
      });
}

static void createTrials(Trials *self, const Graph &prepared,
                         const Statistics *statistics, bool guard, bool refine,
                         const PartitionOptions &partition, size_t threads,
                         const nb::callable &roundWeights) {
  new (self)
      Trials(prepared,
             {statistics ? std::make_shared<Statistics>(*statistics) : nullptr,
              {guard, refine},
              partition,
              threads,
              [roundWeights](Graph &graph) {
                return callBack([&] {
                  roundWeights(nb::cast(&graph, nb::rv_policy::reference));
                });
              }});
}

static Outcome repair(const Trials &trials, Judge &judge,
                      std::optional<double> minDecibels,
                      const nb::object &measureLoss, double maxLoss,
                      bool overridesRules, std::optional<int> maxTrials,
                      const nb::callable &progress) {
  Goal goal{minDecibels,
            nullptr,
            maxLoss,
            overridesRules,
            maxTrials,
            [&](int done, int limit) {
              return callBack([&] { progress(done, limit); });
            }};
  if (!measureLoss.is_none())
    goal.measureLoss = [&](Trial &trial) -> llvm::Expected<double> {
      double loss = 0;
      if (llvm::Error error = callBack(
              [&] { loss = nb::cast<double>(measureLoss(trial.executable)); }))
        return error;
      return loss;
    };
  return runInterruptibly(
      [&] { return compileAndRepair(trials, judge, goal); });
}

void qopt::bindTrials(nb::module_ &module) {
  bindSamples(module);
  nb::class_<Outcome>(module, "Outcome")
      .def_prop_ro("executable",
                   [](const Outcome &self) { return self.trial.executable; })
      .def_ro("config", &Outcome::config)
      .def_ro("meets_goal", &Outcome::meetsGoal)
      .def("describe_shortfall", &Outcome::describeShortfall)
      .def("json",
           [](const Outcome &self) { return formatJSON(self.toJSON()); })
      .def("text", [](const Outcome &self) {
        std::string text;
        llvm::raw_string_ostream os(text);
        self.print(os);
        return text;
      });

  nb::class_<Trials>(module, "Trials")
      .def("__init__", createTrials, nb::arg("prepared"),
           nb::arg("statistics").none(), nb::arg("guard"), nb::arg("refine"),
           nb::arg("partition"), nb::arg("threads"), nb::arg("round_weights"))
      .def("convert",
           [](const Trials &self) {
             std::unique_ptr<Graph> exact;
             auto graph =
                 runInterruptibly([&] { return self.convert({}, &exact); });
             return std::pair(std::move(graph), std::move(exact));
           })
      .def("compile",
           [](const Trials &self, const Changes &changes) {
             return runInterruptibly([&] { return self.compile(changes); })
                 .executable;
           })
      .def("repair", repair, nb::arg("judge"), nb::arg("min_db").none(),
           nb::arg("measure_loss").none(), nb::arg("max_loss"),
           nb::arg("overrides_rules"), nb::arg("max_trials").none(),
           nb::arg("progress"));
}
