//===- AnnotationsTest.cpp - Reading encodings from C++ -------------------===//

#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"
#include "gtest/gtest.h"

using namespace mlir;
using namespace mlir::qopt::quant_pattern;

using Users = std::vector<std::string>;

static Users getRequantizingUsers(Value value) {
  Users users;
  for (RequantizeAttr entry : getRequantizations(value))
    users.push_back(entry.getUser().str());
  return users;
}

// A1, A2
TEST(Annotations, EachValueReadsItsOwn) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<func::FuncDialect, QuantPatternDialect>();
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(R"mlir(
    !t = tensor<4xf32>
    #e = #quant_pattern.encoding<dynamic, storage = <i8>>
    #a = #quant_pattern.requantize<dynamic, user = "a", operand = 0, to = #e>
    #b = #quant_pattern.requantize<dynamic, result = 1, user = "b",
                                   operand = 0, to = #e>
    #c = #quant_pattern.requantize<dynamic, user = "c", operand = 1, to = #e>
    func.func private @split(!t) -> (!t, !t)
    func.func @main(%x: !t, %y: !t {quant_pattern.encodings = [#e],
                                    quant_pattern.requantize = [#c]}) {
      %0:2 = call @split(%y) {quant_pattern.encodings = [unit, #e],
          quant_pattern.requantize = [#a, #b, #c]} : (!t) -> (!t, !t)
      return
    })mlir",
                                                             &context);
  ASSERT_TRUE(module);
  Block &body = module->lookupSymbol<func::FuncOp>("main").front();
  Value x = body.getArgument(0), y = body.getArgument(1);
  Value first = body.front().getResult(0), second = body.front().getResult(1);

  EXPECT_FALSE(getEncoding(x));
  EXPECT_FALSE(getEncoding(first));
  ASSERT_TRUE(getEncoding(y));
  EXPECT_EQ(getEncoding(y).getKind(), EncodingKind::Dynamic);
  EXPECT_EQ(getEncoding(second), getEncoding(y));

  EXPECT_EQ(getRequantizingUsers(x), Users{});
  EXPECT_EQ(getRequantizingUsers(y), Users{"c"});
  EXPECT_EQ(getRequantizingUsers(first), (Users{"a", "c"}));
  EXPECT_EQ(getRequantizingUsers(second), Users{"b"});
}
