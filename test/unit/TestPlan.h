#ifndef SPCC_TEST_UNIT_TESTPLAN_H
#define SPCC_TEST_UNIT_TESTPLAN_H

#include "plan/PlanFile.h"
#include "support/Error.h"
#include "support/Files.h"

#include <gmock/gmock.h>

namespace sprun {

/// Inputs/llama.json, compiled for rows of 32 on dp=2,sp=2,tp=2.
inline std::string testPlanBytes() {
  return readFile(executableFolder() / "llama.plan");
}

inline Plan testPlan() { return decodePlan(testPlanBytes(), "llama.plan"); }

/// Matches a callable that throws an Error with this in its message.
inline auto refusesWith(const std::string &text) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(text));
}

} // namespace sprun

#endif // SPCC_TEST_UNIT_TESTPLAN_H
