//===- CountProcessors.cpp - How many processors the process may use ------===//

#include "qopt/Runtime/Internal.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sched.h>

namespace fs = std::filesystem;

/// The processors that the quota in a cgroup's folder pays for.
static size_t readQuota(const fs::path &folder) {
  // "max" and -1 both stand for no limit.
  int64_t quota = 0, period = 0;
  if (std::ifstream version2(folder / "cpu.max"); version2) {
    version2 >> quota >> period;
  } else {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : SIZE_MAX;
}

size_t qopt_runtime::countProcessors(const std::string &root) {
  cpu_set_t allowed;
  size_t count = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : 1;
  // Each line is "id:controllers:path", without controllers in version 2.
  std::ifstream groups(fs::path(root) / "proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(groups, id, ':') &&
       std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    if (!controllers.empty() &&
        ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    // The quota of each ancestor holds too. A container may see only the root.
    fs::path folder = fs::path(root) / "sys/fs/cgroup" / controllers;
    count = std::min(count, readQuota(folder));
    for (const fs::path &name : fs::path(path).relative_path())
      count = std::min(count, readQuota(folder /= name));
  }
  return count;
}
