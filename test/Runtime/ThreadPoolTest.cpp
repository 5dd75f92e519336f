//===- ThreadPoolTest.cpp - Tests of the runtime's threads ----------------===//

#include "Runtime/Core/ThreadPool.h"

#include "gtest/gtest.h"

#include <filesystem>
#include <fstream>
#include <sched.h>

using namespace qopt_runtime;
namespace fs = std::filesystem;

TEST(ThreadPool, EachTaskRunsOnceAndIsSeenAfterwards) {
  for (size_t threads : {1, 2, 7}) {
    ThreadPool pool(threads);
    for (size_t job = 0; job < 3000; ++job) {
      std::vector<size_t> runs(job % 40), ofThreads(threads);
      pool.forEach(runs.size(), [&](size_t thread, size_t task) {
        ++runs[task];
        ++ofThreads.at(thread);
      });
      ASSERT_EQ(runs, std::vector<size_t>(runs.size(), 1));
      if (job % 7 == 0)
        pool.rest();
    }
  }
}

namespace {
class Quotas : public testing::Test {
protected:
  void SetUp() override {
    cpu_set_t allowed;
    ASSERT_EQ(sched_getaffinity(0, sizeof(allowed), &allowed), 0);
    processors = CPU_COUNT(&allowed);
    if (processors < 2)
      GTEST_SKIP() << "no quota can leave fewer than one processor";
  }
  void TearDown() override { fs::remove_all(root); }

  void write(const std::string &path, const char *text) {
    fs::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  }

  fs::path root =
      testing::TempDir() + "qopt-cgroups-" + std::to_string(getpid());
  size_t processors = 0;
};
} // namespace

TEST_F(Quotas, ThatOfAnAncestorHolds) {
  EXPECT_EQ(countProcessors(root), processors);
  write("proc/self/cgroup", "0::/outer/inner\n");
  write("sys/fs/cgroup/outer/inner/cpu.max", "max 100000\n");
  EXPECT_EQ(countProcessors(root), processors);
  write("sys/fs/cgroup/outer/cpu.max", "150000 100000\n");
  EXPECT_EQ(countProcessors(root), 2u);
  write("sys/fs/cgroup/outer/cpu.max", "50000 100000\n");
  EXPECT_EQ(countProcessors(root), 1u);
}

TEST_F(Quotas, AContainerOfVersion1SeesOnlyItsRoot) {
  write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/id\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(countProcessors(root), processors);
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "100000\n");
  EXPECT_EQ(countProcessors(root), 1u);
}
