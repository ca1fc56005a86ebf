// A scenario is a correct program, and the same one with a fault planted in it.

#ifndef SPCC_TEST_EMULATOR_HOST_TESTS_SCENARIO_H
#define SPCC_TEST_EMULATOR_HOST_TESTS_SCENARIO_H

#include "host/tests/Support.h"

#include <initializer_list>

struct Scenario {
  const char *name;
  void (*run)(bool planted);
};

/// Returns something for a static variable to hold.
bool addScenarios(std::initializer_list<Scenario> scenarios) noexcept;

#endif // SPCC_TEST_EMULATOR_HOST_TESTS_SCENARIO_H
