// Usage: planted-faults [SCENARIO correct|planted]
//
// With no arguments, it lists the scenarios.

#include "host/tests/Scenario.h"

#include <string_view>

static std::vector<Scenario> &allScenarios() {
  static std::vector<Scenario> scenarios;
  return scenarios;
}

bool addScenarios(std::initializer_list<Scenario> scenarios) noexcept {
  allScenarios().insert(allScenarios().end(), scenarios);
  return true;
}

int main(int argc, char **argv) {
  for (const Scenario &scenario : allScenarios()) {
    if (argc == 1) {
      std::puts(scenario.name);
    } else if (argc == 3 && std::string_view(argv[1]) == scenario.name) {
      scenario.run(std::string_view(argv[2]) == "planted");
      check(cudaDeviceSynchronize());
      std::puts("passed");
      return 0;
    }
  }
  return argc == 1 ? 0 : 2;
}
