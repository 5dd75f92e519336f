//===- RuntimeTest.cpp - Tests of the C API -------------------------------===//

#include "qopt/Runtime/Runtime.h"
#include "qopt/Runtime/Plan_generated.h"

#include "gtest/gtest.h"

#include <array>
#include <cmath>

using namespace qopt_plan;

using Floats = std::array<float, 4>;

static void addOne(void *const *buffers, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i)
    static_cast<float *>(buffers[0])[i] += 1;
}

namespace {

/// A plan that adds 1 in a kernel, observes that, and clamps it in a delegate.
class RuntimeTest : public testing::Test {
protected:
  RuntimeTest() {
    Buffer input(Space::Arena, 0, sizeof(Floats));
    Buffer output(Space::Arena, 256, sizeof(Floats));
    plan.version = Version::Current;
    plan.arena_size = 512;
    plan.inputs = {input};
    plan.outputs = {output};
    plan.observers.push_back(std::make_unique<ObserverT>());
    plan.observers.back()->name = "sum";
    addStep(Action::RunKernel, {input}).tasks = 4;
    addStep(Action::Observe, {input});
    addStep(Action::RunDelegate, {input, output});

    DelegateT &delegate = add(plan.delegates);
    add(delegate.values).shape = {4};
    add(delegate.values).shape = {4};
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

  StepT &addStep(Action action, std::vector<Buffer> buffers) {
    StepT &step = add(plan.steps);
    step.action = action;
    step.buffers = std::move(buffers);
    return step;
  }

  /// Returns the error, or nothing.
  std::string load(size_t missingBytes = 0) {
    FinishPlanBuffer(builder, Plan::Pack(builder, &plan));
    model = qoptModelCreate(builder.GetBufferPointer(),
                            builder.GetSize() - missingBytes, nullptr, 0,
                            &kernel, 1);
    if (model)
      context = qoptContextCreate(model, /*threads=*/2);
    return context ? "" : qoptLastError();
  }

  bool run(const Floats &input) {
    const void *inputData = input.data();
    void *outputData = result.data();
    return qoptRun(context, &inputData, &outputData);
  }

  PlanT plan;
  flatbuffers::FlatBufferBuilder builder;
  QoptKernel kernel = addOne;
  QoptModel *model = nullptr;
  QoptContext *context = nullptr;
  Floats result{};
};

} // namespace

TEST_F(RuntimeTest, RunsEachKindOfStep) {
  ASSERT_EQ(load(), "");
  ASSERT_TRUE(run({-4, 0, 1, 1}));
  EXPECT_EQ(result, (Floats{0, 1, 2, 2}));

  QoptObservation seen;
  ASSERT_TRUE(qoptGetObservation(context, 0, &seen));
  EXPECT_STREQ(seen.name, "sum");
  EXPECT_EQ(seen.min, -3);
  EXPECT_EQ(seen.max, 2);
  EXPECT_EQ(seen.histogram[0x4000], 2u); // The bin of 2.0.
  EXPECT_FALSE(qoptGetObservation(context, 1, &seen));
}

TEST_F(RuntimeTest, ReportsValuesThatAreNotFinite) {
  ASSERT_EQ(load(), "");
  for (float bad : {NAN, -NAN, INFINITY, -INFINITY}) {
    EXPECT_FALSE(run({0, bad, 0, 0}));
    EXPECT_STREQ(qoptLastError(), "'sum' holds NaN or infinity");
  }
  EXPECT_TRUE(run({}));
}

TEST_F(RuntimeTest, RefusesATruncatedPlan) {
  EXPECT_EQ(load(/*missingBytes=*/16), "the plan is damaged, or is no plan");
}

TEST_F(RuntimeTest, RefusesAnotherVersion) {
  plan.version = Version::Unset;
  EXPECT_EQ(load(), "the plan is of another version than this runtime");
}

TEST_F(RuntimeTest, RefusesABufferWithoutPadding) {
  plan.arena_size = 256 + sizeof(Floats);
  EXPECT_EQ(load(), "the plan has a buffer outside its arena or its weights");
}

TEST_F(RuntimeTest, RefusesAMissingKernel) {
  plan.steps[0]->index = 1;
  EXPECT_EQ(load(), "the plan runs a kernel that the host code lacks");
}

TEST_F(RuntimeTest, RefusesAValueLargerThanItsBuffer) {
  plan.delegates[0]->values[1]->shape = {5};
  EXPECT_EQ(load(), "the plan binds a value to a buffer that does not suit it");
}

TEST_F(RuntimeTest, RefusesANodeWithTooFewInputs) {
  plan.delegates[0]->nodes[0]->op = Operator::Add;
  EXPECT_EQ(load(), "the plan has a malformed delegate");
}

TEST_F(RuntimeTest, ReportsALackOfMemory) {
  plan.arena_size = uint64_t(1) << 62;
  EXPECT_EQ(load(), "out of memory");
}
