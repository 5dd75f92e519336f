//===- Bindings.cpp - The private module qopt._native ---------------------===//

#include "Bindings.h"
#include "InsertionPoints.h"

#include "qopt/Driver/Executable.h"
#include "qopt/Driver/Graph.h"
#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Files.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

using namespace mlir;
using namespace mlir::qopt;

static void bindSettings(nb::module_ &module) {
  nb::class_<Config>(module, "Config")
      .def_static("load",
                  [](const nb::bytes &path) {
                    return check(Config::load(getPath(path)));
                  })
      .def_static("parse",
                  [](const std::string &text) {
                    return check(Config::parse(text, ""));
                  })
      .def("with_rules",
           [](Config self, const Config &other) {
             self.addRules(other);
             return self;
           })
      .def("serialize", &Config::serialize)
      .def("flatten", [](const Config &self) {
        std::vector<std::pair<std::string, std::string>> table;
        for (const auto &[key, qconfig] : self.flatten())
          table.emplace_back(key, formatJSON(qconfig.toJSON()));
        return table;
      });

  nb::class_<Backend>(module, "Backend")
      .def_static("load", [](const nb::bytes &path) {
        return check(Backend::load(getPath(path)));
      });

  using Options = PartitionOptions;
  nb::class_<Options>(module, "PartitionOptions")
      .def(nb::new_([] { return Options(); }))
      .def(nb::new_([](const std::string &scope,
                       const std::vector<std::string> &precisions, bool perOp,
                       bool force) {
        Options options{
            scope, {precisions.begin(), precisions.end()}, perOp, force};
        check(options.check());
        return options;
      }));
}

static void bindStatistics(nb::module_ &module) {
  nb::class_<Statistics>(module, "Statistics")
      .def_static("load",
                  [](const std::vector<nb::bytes> &paths) {
                    return check(Statistics::load(
                        llvm::map_to_vector(paths, [](const nb::bytes &path) {
                          return std::string(getPath(path));
                        })));
                  })
      .def_static(
          "of_ranges",
          [](const std::map<std::string, std::pair<float, float>> &ranges) {
            Statistics statistics;
            for (const auto &[name, range] : ranges)
              statistics.values[name] = {range.first, range.second, {}, {}, {}};
            return statistics;
          })
      .def_ro("batches", &Statistics::batches)
      .def("merged",
           [](Statistics self, const std::vector<Statistics> &others) {
             for (const Statistics &other : others)
               check(self.merge(other));
             return self;
           })
      .def("save", [](const Statistics &self, const nb::bytes &path) {
        check(self.save(getPath(path)));
      });
}

static void bindExecutable(nb::module_ &module) {
  nb::enum_<CompileMode>(module, "Mode")
      .value("AS_IT_STANDS", CompileMode::AsItStands)
      .value("REFERENCE", CompileMode::Reference)
      .value("CALIBRATE", CompileMode::Calibrate);

  nb::class_<Executable, qopt_runtime::Session>(module, "Executable")
      .def("save",
           [](const Executable &self, const nb::bytes &folder,
              const std::string &cpu, const std::string &notes) {
             StringRef path = getPath(folder);
             runInterruptibly([&] { return self.save(path, cpu, notes); });
           })
      .def("statistics", &Executable::getStatistics, WithoutGIL());
}

static void bindPasses(nb::class_<Graph> &graph) {
  graph.def("copy",
            [](const Graph &self) { return std::make_unique<Graph>(self); });
  graph.def("resolve", [](Graph &self, const Config &config) {
    check(config.checkRulesApply(self.getModule()));
    std::vector<std::tuple<std::string, std::string, std::string>> rows;
    self.getModule().walk([&](Operation *op) {
      if (!nn::isReported(op))
        return;
      const Rule &rule = config.resolve(op);
      rows.emplace_back(nn::getLayerName(op), formatJSON(rule.qconfig.toJSON()),
                        rule.str());
    });
    return rows;
  });
  graph.def(
      "prepare",
      [](Graph &self, const Config &config, const Backend &backend,
         bool forTraining) {
        runInterruptibly(
            [&] { return self.prepare(config, backend, forTraining); });
      },
      nb::arg("config"), nb::arg("backend"), nb::arg("for_training"));
  graph.def("needs_calibration", [](Graph &self) {
    return quant_pattern::needsCalibration(self.getModule());
  });
  graph.def("has_observers", [](Graph &self) {
    return quant_pattern::hasObservers(self.getModule());
  });
  graph.def("uses_calibration", [](Graph &self) {
    return quant_pattern::usesCalibration(self.getModule());
  });
  graph.def("narrow", [](Graph &self, const Config &config) {
    runInterruptibly([&] { return self.narrow(config); });
  });
  graph.def("partition", [](Graph &self, const PartitionOptions &options) {
    runInterruptibly([&] { return self.partition(options); });
  });
  graph.def("free_new_constants", &Graph::freeNewConstants);
  graph.def("compile", [](Graph &self, CompileMode mode, size_t threads) {
    return runInterruptibly(
        [&] { return Executable::compile(self.getModule(), mode, threads); });
  });
}

static void bindOutput(nb::class_<Graph> &graph) {
  graph.def("save", [](Graph &self, const nb::bytes &path, bool asBytecode) {
    check(self.save(getPath(path), asBytecode));
  });
  graph.def("summarize_ir", [](Graph &self) {
    std::string text;
    llvm::raw_string_ostream os(text);
    self.getModule().print(
        os,
        OpPrintingFlags().elideLargeElementsAttrs().elideLargeResourceString(
            0));
    return text;
  });
  graph.def("report_json",
            [](Graph &self) { return formatJSON(self.getReport().toJSON()); });
  graph.def("insertion_points_json", [](Graph &self) {
    return formatJSON(describeInsertionPoints(self.getModule()));
  });
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares it.
NB_MODULE(_native, module) {
  // It has the class of errors, and the base of `Executable`.
  nb::module_::import_("qopt.runtime._native");

  module.def("write_file", [](const nb::bytes &path, const std::string &text) {
    check(writeFile(getPath(path), [&](raw_ostream &os) {
      os << text;
      return llvm::Error::success();
    }));
  });
  bindSettings(module);
  bindStatistics(module);

  bindExecutable(module);

  nb::class_<Graph> graph(module, "Graph");
  graph.def(nb::init<>());
  bindPasses(graph);
  bindOutput(graph);
  bindProbes(graph);
  bindBuilder(module);
  bindOnnx(module);
  bindTrials(module);
}
