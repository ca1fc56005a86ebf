#include "world/ControlGroups.h"

#include <gtest/gtest.h>

#include <cmath>
#include <fstream>
#include <unistd.h>

namespace sprun {
namespace {

class ControlGroups : public testing::Test {
protected:
  void TearDown() override { std::filesystem::remove_all(root); }

  void write(const std::string &path, std::string_view text) const {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text << '\n';
  }

  std::filesystem::path root =
      testing::TempDir() + "control-groups-" + std::to_string(::getpid());
};

TEST_F(ControlGroups, SlurmsLimitsAreOnTheJobAboveTheTask) {
  write("proc/self/cgroup", "0::/slurm/job_7/step_0/task_1");
  write("sys/fs/cgroup/slurm/memory.max", "max");
  write("sys/fs/cgroup/slurm/job_7/memory.max", "4096");
  write("sys/fs/cgroup/slurm/job_7/cpu.max", "250000 100000");
  write("sys/fs/cgroup/slurm/job_7/step_0/memory.max", "8192");
  write("sys/fs/cgroup/slurm/job_7/step_0/task_1/cpu.max", "max 100000");
  write("sys/fs/cgroup/slurm/job_8/memory.max", "1024");
  EXPECT_EQ(findMemoryLimit(root), 4096);
  EXPECT_EQ(findCoreLimit(root), 2.5);
}

TEST_F(ControlGroups, Version1HasAHierarchyForMemory) {
  write("proc/self/cgroup", "5:cpuset:/other\n4:memory:/slurm/job_7\n0::/");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  write("sys/fs/cgroup/memory/slurm/job_7/memory.limit_in_bytes", "4096");
  EXPECT_EQ(findMemoryLimit(root), 4096);
}

TEST_F(ControlGroups, AContainerSeesItsOwnGroupAtTheTop) {
  write("proc/self/cgroup", "0::/docker/3f9a");
  EXPECT_TRUE(std::isinf(findMemoryLimit(root)));
  write("sys/fs/cgroup/memory.max", "4096");
  EXPECT_EQ(findMemoryLimit(root), 4096);
}

} // namespace
} // namespace sprun
