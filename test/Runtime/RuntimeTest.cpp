//===- RuntimeTest.cpp - Tests of the C API -------------------------------===//

#include "qopt/Runtime/Format/Plan_generated.h"
#include "qopt/Runtime/Internal.h"

#include "gtest/gtest.h"

#include <cmath>
#include <thread>

using namespace qopt_plan;
using namespace qopt_runtime;

using Floats = std::vector<float>;

static void addOne(void *const *buffers, const int64_t *, int64_t begin,
                   int64_t end) {
  for (int64_t i = begin; i < end; ++i)
    static_cast<float *>(buffers[0])[i] += 1;
}

namespace {

/// A plan that takes 1 to 8 floats, adds 1 in a kernel, observes that, and
/// clamps it in a delegate.
class RuntimeTest : public testing::Test {
protected:
  static constexpr uint32_t length = 0, four = 1, bytes = 2;

  RuntimeTest() {
    add(plan.regions);
    EntryT &entry = add(plan.entries);
    entry.name = "main";
    add(entry.symbols) = {{}, "n", 1, 8, 4, 0, 0, 1, 0};
    plan.sizes = {{0, 0, 0, Operation::Symbol},
                  {4, 0, 0, Operation::Number},
                  {0, length, four, Operation::Multiply}};
    plan.buffers.assign(2, {bytes, 0, Space::Arena});
    add(entry.inputs) = {{}, "x", ElementType::Float32, {length}, 0};
    add(entry.outputs) = {{}, "y", ElementType::Float32, {length}, 1};
    add(plan.observers).name = "sum";
    addStep(Action::RunKernel, {0});
    addStep(Action::Observe, {0});
    addStep(Action::RunDelegate, {0, 1});

    DelegateT &delegate = add(plan.delegates);
    add(delegate.values).shape = {length};
    add(delegate.values).shape = {length};
    delegate.externals = {{0, 0, false}, {1, 1, true}};
    NodeT &clamp = add(delegate.nodes);
    clamp.op = Operator::Clamp;
    clamp.inputs = {0};
    clamp.output = 1;
    clamp.min = 0;
  }

  ~RuntimeTest() override {
    qoptContextFree(context);
    qoptModelFree(model);
  }

  template <typename T>
  static T &add(std::vector<std::unique_ptr<T>> &list) {
    return *list.emplace_back(std::make_unique<T>());
  }

  void addStep(Action action, std::vector<uint32_t> buffers) {
    StepT &step = add(plan.regions[0]->steps);
    step.action = action;
    step.buffers = std::move(buffers);
  }

  /// Returns the error, or nothing.
  std::string load(size_t missingBytes = 0) {
    flatbuffers::FlatBufferBuilder builder;
    FinishPlanBuffer(builder, Plan::Pack(builder, &plan));
    model =
        createModel({reinterpret_cast<const char *>(builder.GetBufferPointer()),
                     builder.GetSize() - missingBytes},
                    constants, {addOne});
    if (model)
      context = qoptContextCreate(model, /*threads=*/2);
    return context ? "" : qoptLastError();
  }

  /// Gives nothing if the run fails.
  Floats run(const Floats &values, QoptType type = QoptFloat32) {
    auto size = static_cast<int64_t>(values.size());
    QoptTensor input{nullptr, type, 1, &size, values.data()};
    if (!qoptRun(context, &input, 1, &output, 1))
      return {};
    const auto *data = static_cast<const float *>(output.data);
    return {data, data + output.shape[0]};
  }

  PlanT plan;
  std::vector<const void *> constants;
  QoptModel *model = nullptr;
  QoptContext *context = nullptr;
  QoptTensor output{};
};

} // namespace

TEST_F(RuntimeTest, RunsEachKindOfStep) {
  ASSERT_EQ(load(), "");
  EXPECT_EQ(run({-4, 0, 1, 1}), (Floats{0, 1, 2, 2}));

  const Observation &seen = *getObservation(context, 0);
  EXPECT_EQ(seen.name, "sum");
  EXPECT_EQ(seen.min, -3);
  EXPECT_EQ(seen.max, 2);
  EXPECT_EQ(seen.histogram[0x4000 / qopt_runtime::binsOfOctave].at(0),
            2u); // The bin of 2.0.
  EXPECT_EQ(getObservation(context, 1), nullptr);
}

TEST_F(RuntimeTest, DescribesItsTensors) {
  ASSERT_EQ(load(), "");
  ASSERT_EQ(qoptNumInputs(model), 1u);
  EXPECT_STREQ(qoptGetOutput(model, 0)->name, "y");
  EXPECT_EQ(qoptGetInput(model, 0)->shape[0], -1);
  EXPECT_EQ(qoptGetInput(model, 1), nullptr);
  EXPECT_STREQ(qoptLastError(), "there is no input with this index");
}

TEST_F(RuntimeTest, TakesEachSizeInItsRange) {
  ASSERT_EQ(load(), "");
  for (size_t size : {8, 1, 5, 8})
    EXPECT_EQ(run(Floats(size, 2)), Floats(size, 3));
  EXPECT_EQ(run(Floats(9)), Floats());
  EXPECT_STREQ(qoptLastError(), "input 'x' has shape [9], but the model was "
                                "compiled for [n], with n from 1 to 8");
}

TEST_F(RuntimeTest, ChecksItsConditions) {
  plan.sizes.emplace_back(0, length, four, Operation::Modulo);
  plan.conditions = {{3, true}};
  ASSERT_EQ(load(), "");
  EXPECT_EQ(run(Floats(8)), Floats(8, 1));
  EXPECT_EQ(run(Floats(6)), Floats());
  EXPECT_STREQ(qoptLastError(),
               "the model needs n % 4 == 0, but this call has n = 6");
}

TEST_F(RuntimeTest, RefusesMisuse) {
  ASSERT_EQ(load(), "");
  EXPECT_EQ(run({1}, QoptInt32), Floats());
  EXPECT_STREQ(
      qoptLastError(),
      "input 'x' has type int32, but the model was compiled for float32");
  EXPECT_FALSE(qoptRun(context, nullptr, 0, &output, 1));
  EXPECT_STREQ(qoptLastError(), "the model takes 1 input(s), but got 0");
  EXPECT_FALSE(qoptRun(nullptr, nullptr, 0, nullptr, 0));
  EXPECT_FALSE(qoptReset(nullptr));
  EXPECT_EQ(qoptModelLoad(nullptr), nullptr);
  EXPECT_EQ(qoptContextCreate(nullptr, 1), nullptr);

  ASSERT_EQ(run({1}), Floats{2});
  QoptTensor earlier = output;
  EXPECT_FALSE(qoptRun(context, &earlier, 1, &output, 1));
}

TEST_F(RuntimeTest, AContextOutlivesItsModelAndItsThreads) {
  ASSERT_EQ(load(), "");
  qoptModelFree(std::exchange(model, nullptr));
  EXPECT_FALSE(qoptSetThreads(context, 5000));
  EXPECT_EQ(run({1}), Floats{2});
  EXPECT_TRUE(qoptSetThreads(context, 1));
  EXPECT_EQ(run({1}), Floats{2});
}

TEST_F(RuntimeTest, ReportsValuesThatAreNotFinite) {
  ASSERT_EQ(load(), "");
  for (float bad : {NAN, -NAN, INFINITY, -INFINITY}) {
    EXPECT_EQ(run({0, bad, 0, 0}), Floats());
    EXPECT_EQ(std::string(qoptLastError()).find("'sum' holds NaN or infinity"),
              0u);
  }
  EXPECT_EQ(run({0}), Floats{1});
}

TEST_F(RuntimeTest, RefusesATruncatedPlan) {
  EXPECT_EQ(load(/*missingBytes=*/16), "the plan is damaged, or is no plan");
}

TEST_F(RuntimeTest, RefusesASizeThatUsesItself) {
  plan.sizes[bytes] = {0, bytes, four, Operation::Multiply};
  EXPECT_EQ(load(), "the plan has a malformed size");
}

TEST_F(RuntimeTest, RefusesAMissingKernel) {
  plan.regions[0]->steps[0]->index = 1;
  EXPECT_EQ(load(), "the plan runs a kernel that the host code lacks");
}

TEST_F(RuntimeTest, RefusesAValueLargerThanItsBuffer) {
  plan.delegates[0]->values[1]->shape = {bytes};
  EXPECT_EQ(load(), "the plan binds a value to a buffer that does not suit it");
}

TEST_F(RuntimeTest, RefusesANodeWithTooFewInputs) {
  plan.delegates[0]->nodes[0]->op = Operator::Add;
  EXPECT_EQ(load(), "the plan has a malformed delegate");
}

TEST_F(RuntimeTest, RefusesANodeThatOverwritesItsInput) {
  plan.delegates[0]->nodes[0]->output = 0;
  EXPECT_EQ(load(), "the plan has a malformed delegate");
}

TEST_F(RuntimeTest, RefusesANodeOfMixedTypes) {
  ValueT &input = *plan.delegates[0]->values[0];
  input.type = ValueType::Int8;
  input.scale = 1;
  EXPECT_EQ(load(), "the plan has a malformed delegate");
}

TEST_F(RuntimeTest, RefusesNodesThatDoNotGiveTheirShapes) {
  NodeT &node = *plan.delegates[0]->nodes[0];
  node.axes = node.offsets = {7};
  for (Operator op : {Operator::AveragePooling, Operator::Mean, Operator::Pad,
                      Operator::ResizeBilinear, Operator::Transpose}) {
    node.op = op;
    EXPECT_EQ(load(),
              "at these sizes, the tensors of a layer do not fit together");
    qoptModelFree(std::exchange(model, nullptr));
  }
}

TEST_F(RuntimeTest, RefusesAMisalignedVector) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Align(sizeof(uint64_t));
  builder.PushElement<uint32_t>(0);
  auto words = builder.CreateVector(std::vector<uint32_t>(sizeof(Size) / 4));
  builder.GetCurrentBufferPointer()[0] = 1; // The count of the sizes.
  FinishPlanBuffer(builder, CreatePlan(builder, /*symbols=*/0, words.o));
  EXPECT_EQ(
      createModel({reinterpret_cast<const char *>(builder.GetBufferPointer()),
                   builder.GetSize()},
                  {}, {}),
      nullptr);
  EXPECT_STREQ(qoptLastError(), "the plan is damaged, or is no plan");
}

TEST_F(RuntimeTest, ContextsOfOneModelRunAtOnce) {
  ASSERT_EQ(load(), "");
  auto runEachSize = [&](float value) {
    QoptContext *own = qoptContextCreate(model, /*threads=*/2);
    for (int64_t size = 1; size <= 8; ++size) {
      Floats values(size, value);
      QoptTensor input{nullptr, QoptFloat32, 1, &size, values.data()}, result;
      ASSERT_TRUE(qoptRun(own, &input, 1, &result, 1));
      EXPECT_EQ(static_cast<const float *>(result.data)[size - 1], value + 1);
    }
    qoptContextFree(own);
  };
  std::thread first(runEachSize, 1), second(runEachSize, 2);
  first.join();
  second.join();
}

TEST_F(RuntimeTest, RefusesAHugeBuffer) {
  plan.sizes[four] = {int64_t(1) << 50, 0, 0, Operation::Number};
  EXPECT_EQ(load(), "a tensor exceeds 1 TiB");
}

TEST_F(RuntimeTest, RefusesARegionThatHoldsItself) {
  add(plan.regions);
  addStep(Action::While, {0});
  plan.regions[0]->steps.back()->regions = {0, 1};
  EXPECT_NE(load().find("region"), std::string::npos);
}

/// Two steps multiply by one weight: the first all rows, and the second one
/// row.
TEST_F(RuntimeTest, PacksAWeightOnceForAllItsReaders) {
  constexpr uint32_t one = 3;
  plan.sizes.emplace_back(1, 0, 0, Operation::Number);
  plan.buffers.push_back(plan.buffers[0]);
  plan.constants = {{0, sizeof(float)}};
  Floats weight(1 + static_cast<size_t>(Padding::Bytes), 3);
  constants = {weight.data()};
  plan.regions[0]->steps.clear();
  plan.delegates.clear();
  for (uint32_t rows : {length, one}) {
    addStep(Action::RunDelegate, {0, rows == length ? 1u : 2u});
    plan.regions[0]->steps.back()->index = plan.delegates.size();
    DelegateT &delegate = add(plan.delegates);
    add(delegate.values).shape = {rows, one};
    add(delegate.values).shape = {rows, one};
    ValueT &filter = add(delegate.values);
    filter.shape = {one, one};
    filter.data = 0;
    delegate.externals = {{0, 0, false}, {1, 1, true}};
    NodeT &linear = add(delegate.nodes);
    linear.op = Operator::FullyConnected;
    linear.inputs = {0, 2};
    linear.output = 1;
  }
  ASSERT_EQ(load(), "");
  EXPECT_EQ(run({1, 2}), (Floats{3, 6}));
  EXPECT_EQ(run(Floats(8, 1)), Floats(8, 3));
  qoptContextFree(qoptContextCreate(model, 1));
  EXPECT_EQ(countPackedWeights(model), 1u);
}

TEST_F(RuntimeTest, RefusesAnEpilogueWithoutAGemm) {
  plan.regions[0]->steps[0]->has_epilogue = true;
  EXPECT_EQ(load(), "the plan has a malformed epilogue");
}

/// A dynamic linear with one row of two weights, which are one chain.
TEST_F(RuntimeTest, ChecksTheChainsThatAPlanDeclares) {
  if (mlir::qopt::hostArchitecture != mlir::qopt::Architecture::X86 ||
      getHostTarget().level < 3)
    GTEST_SKIP() << "only the kernels for AVX2 rely on chains";
  constexpr uint32_t one = 3, two = 4;
  plan.sizes.emplace_back(1, 0, 0, Operation::Number);
  plan.sizes.emplace_back(2, 0, 0, Operation::Number);
  plan.constants = {{0, 2}, {0, sizeof(float)}};
  std::vector<int8_t> weights(2 + static_cast<size_t>(Padding::Bytes));
  Floats scales(1 + static_cast<size_t>(Padding::Bytes), 1);
  constants = {weights.data(), scales.data()};
  plan.regions[0]->steps.clear();
  addStep(Action::RunGemm, {0, 1});
  plan.regions[0]->steps[0]->chains = {2};
  plan.delegates.clear();
  DelegateT &delegate = add(plan.delegates);
  for (ValueType type :
       {ValueType::Float, ValueType::DynamicRows, ValueType::FilterInt8})
    add(delegate.values) = {{}, type, {one, two}};
  delegate.values[2]->data = 0;
  delegate.values[2]->scales = 1;
  add(delegate.values).shape = {one, one};
  delegate.externals = {{0, 0, false}, {3, 1, true}};
  add(delegate.nodes) = {{}, Operator::Convert, {0}, 1};
  add(delegate.nodes) = {{}, Operator::FullyConnected, {1, 2}, 3};

  setenv("QOPT_KERNELS", "avx2", /*replace=*/1);
  weights[0] = 127;
  weights[1] = 2;
  EXPECT_EQ(
      load(),
      "the plan declares that weights cannot overflow 16 bits, but they can");
  qoptModelFree(std::exchange(model, nullptr));
  weights[0] = weights[1] = 126;
  std::string error = load();
  unsetenv("QOPT_KERNELS");
  ASSERT_EQ(error, "");
  EXPECT_EQ(run({255, 255}).at(0), 2 * 126 * 255);
}
