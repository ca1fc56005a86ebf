// Plans that carry code of their own.

#include "plan/PlanChecker.h"
#include "plan/PlanFile.h"
#include "spcc/Pipeline/Driver.h"
#include "support/Error.h"

#include <gmock/gmock.h>

namespace spcc {
namespace {

using sprun::Plan;

std::string compilePrimitives() {
  sprun::CompileOptions job;
  job.model.set(SPCC_TEST_INPUTS "/primitives.mlir");
  job.seqLen.set(8);
  return sprun::encodePlan(*compile(job).plan);
}

sprun::Launch &findGeneratedLaunch(Plan &plan) {
  for (sprun::Program &program : plan.programs)
    for (sprun::Instruction &instruction : program.instructions)
      if (auto *launch = instruction.action.AsLaunch();
          launch && launch->kernel == "generated")
        return *launch;
  throw std::logic_error("the plan has no generated kernel");
}

TEST(GeneratedKernels, HaveTheSameBytesEachTime) {
  EXPECT_TRUE(compilePrimitives() == compilePrimitives());
}

TEST(GeneratedKernels, AreCheckedAgainstTheirLaunches) {
  constexpr const char *misfit = "other operands than its code";
  const std::pair<std::string, void (*)(Plan &)> faults[] = {
      {"not for its target", [](Plan &p) { p.code.pop_back(); }},
      {"lacks a kernel", [](Plan &p) { p.code[0].entries.pop_back(); }},
      {"lacks a kernel", [](Plan &p) { p.code[1].entries[0] = UINT32_MAX; }},
      {"no possible size", [](Plan &p) { p.kernels[0].tasks = 0; }},
      {"no kernel of the plan's",
       [](Plan &p) { findGeneratedLaunch(p).scalars[0].value = 1000; }},
      {misfit, [](Plan &p) { findGeneratedLaunch(p).reads.pop_back(); }},
      {misfit, [](Plan &p) { findGeneratedLaunch(p).writes[0].name = "y1"; }},
      {misfit, [](Plan &p) { ++p.kernels[0].writes[0].shape.back(); }},
      {misfit, [](Plan &p) { ++p.kernels[0].reads[0].strides.front(); }},
      {misfit, [](Plan &p) { p.kernels[0].reads.resize(17); }}};
  std::string bytes = compilePrimitives();
  for (const auto &[message, plant] : faults) {
    Plan plan = sprun::decodePlan(bytes, "x.plan");
    plant(plan);
    EXPECT_THAT(
        [&] { sprun::checkPlan(plan, "x.plan"); },
        testing::ThrowsMessage<sprun::Error>(testing::HasSubstr(message)));
  }
}

} // namespace
} // namespace spcc
