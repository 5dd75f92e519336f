//===- BackendTest.cpp - Patterns that C++ code adds ----------------------===//

#include "qopt/Config/Backend.h"
#include "qopt/Config/Config.h"
#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/InitAll.h"
#include "qopt/Pipeline/Pipelines.h"
#include "qopt/Quantization/Passes.h"
#include "qopt/Support/RunPasses.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Parser/Parser.h"
#include "gtest/gtest.h"

using namespace mlir;
using namespace mlir::qopt;

static OpPattern parse(StringRef text) {
  return llvm::cantFail(OpPattern::parse(text)).front();
}

// M1
TEST(Backend, AddsAheadOfItsOwnPatternsAndReplacesInPlace) {
  Backend backend = *Backend::lookUpBuiltin("executorch");
  auto keep = [](RewriterBase &, SmallVectorImpl<Operation *> &) {
    return success();
  };
  backend.fusions.add({parse("(gelu, linear)"), nullptr});
  backend.fusions.add({parse("(tanh, linear)"), nullptr});
  backend.fusions.add({parse("( gelu,linear )"), keep});
  backend.fusions.add({parse("(relu, conv[transposed=false, rank=4])"), keep});

  std::vector<std::pair<std::string, bool>> found;
  for (const FusionPattern &pattern : backend.fusions.getPatterns())
    found.emplace_back(pattern.ops.str(), pattern.fold != nullptr);
  EXPECT_EQ(found,
            (decltype(found){{"(gelu, linear)", true},
                             {"(tanh, linear)", false},
                             {"(relu, conv[rank=4,transposed=false])", true}}));
}

/// A file of so many patterns, each with 1,024 alternatives of its own.
static std::string writeFusions(int count) {
  std::string text = "name: many\nfusions:\n";
  for (int index = 0; index < count; ++index)
    text += "- pattern: (Op" + std::to_string(index) +
            ", A|B|C|D, A|B|C|D, A|B|C|D, A|B|C|D, A|B|C|D)\n";
  return text;
}

TEST(Backend, LimitsTheAlternativesOfAllPatterns) {
  Backend backend = llvm::cantFail(Backend::parse(writeFusions(16), "file"));
  EXPECT_EQ(backend.fusions.getPatterns().size(), 16384U);
  EXPECT_EQ(backend.unknownNames.size(), 20U);
  EXPECT_EQ(
      llvm::toString(Backend::parse(writeFusions(99), "file").takeError()),
      "file:19:12: the patterns up to here have more than 16384 alternatives "
      "in all");
}

TEST(Backend, TheAlternativesOfAPatternShareAnyNumberOfDTypeConfigs) {
  std::string named, listed;
  for (int index = 0; index < 1000; ++index) {
    std::string number = std::to_string(index);
    named += "  int_" + number +
             ": {dynamic: " + (index == 700 ? "true" : "false") + "}\n";
    listed += "Int-" + number + ",";
  }
  Backend backend = llvm::cantFail(Backend::parse(
      "name: many\ndtype_configs:\n" + named +
          "patterns:\n- pattern: relu|tanh\n  dtype_configs: [" + listed + "]",
      "file"));
  ArrayRef<QuantPattern> patterns = backend.patterns.getPatterns();
  ASSERT_EQ(patterns.size(), 2U);
  const DTypeConfigs &configs = patterns[0].dtypeConfigs;
  EXPECT_EQ(llvm::size(configs), 1000);
  auto isDynamic = [](const DTypeConfig &config) { return config.dynamic; };
  EXPECT_EQ(llvm::find_if(configs, isDynamic) - configs.begin(), 700);
  EXPECT_EQ(&*configs.begin(), &*patterns[1].dtypeConfigs.begin());
}

TEST(Backend, LimitsWhatAliasesOfAliasesRepeat) {
  auto findError = [](int count) {
    auto repeat = [&](StringRef item) {
      return llvm::join(SmallVector<StringRef>(count, item), "");
    };
    std::string text = "name: many\npatterns: [&p {pattern: relu, "
                       "dtype_configs: [&c {input: [" +
                       repeat("i8,") + "]}" + repeat(", *c") + "]}" +
                       repeat(",\n*p") + "]";
    return llvm::toString(Backend::parse(text, "file").takeError());
  };
  EXPECT_EQ(findError(20), "");
  EXPECT_EQ(findError(1000),
            "file:7:2: the aliases up to here repeat more than 16 MiB");
}

// M1, M3
TEST(Backend, AFusionRewritesItsOpsBeforeTheyAreQuantized) {
  DialectRegistry registry;
  registerDialects(registry);
  registry.insert<func::FuncDialect>();
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(R"mlir(
    !t = tensor<4xf32>
    func.func @main(%x: !t) -> !t {
      %0 = nn.sigmoid %x : (!t) -> !t
      %1 = nn.mul %x, %0 : (!t, !t) -> !t
      return %1 : !t
    })mlir",
                                                             &context);
  ASSERT_TRUE(module);

  Backend backend = *Backend::lookUpBuiltin("xnnpack");
  backend.fusions.add(
      {parse("(mul, *, sigmoid)"),
       [](RewriterBase &rewriter, SmallVectorImpl<Operation *> &ops) {
         Operation *gate = ops.front(), *product = ops.back();
         Value x = gate->getOperand(0);
         if (product->getOperand(0) != x)
           return failure();
         ops.assign(1, rewriter.replaceOpWithNewOp<nn::SiluOp>(
                           product, x.getType(), x, nn::getOrigin(product)));
         rewriter.eraseOp(gate);
         return success();
       }});
  llvm::cantFail(runPasses(*module, [&](OpPassManager &pm) {
    buildPreparePipeline(
        pm, quant_pattern::createQuantConfigure(
                llvm::cantFail(Config::load("int8-static")), backend));
  }));

  std::vector<std::string> names;
  module->lookupSymbol<func::FuncOp>("main").getBody().walk([&](Operation *op) {
    names.push_back(op->getName().stripDialect().str());
  });
  EXPECT_EQ(names,
            (decltype(names){"qparams", "quantize", "dequantize", "silu",
                             "qparams", "quantize", "dequantize", "return"}));
}
