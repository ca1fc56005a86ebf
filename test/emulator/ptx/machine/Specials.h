// The special registers.

#ifndef SPCC_TEST_EMULATOR_PTX_MACHINE_SPECIALS_H
#define SPCC_TEST_EMULATOR_PTX_MACHINE_SPECIALS_H

#include "Program.h"

namespace emulator::ptx {

/// How to compute the register of this name, or null.
decltype(Special::value) findSpecial(std::string_view name);

} // namespace emulator::ptx

#endif // SPCC_TEST_EMULATOR_PTX_MACHINE_SPECIALS_H
