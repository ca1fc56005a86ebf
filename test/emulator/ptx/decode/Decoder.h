// Turns the text of one kernel into a Program.

#ifndef SPCC_TEST_EMULATOR_PTX_DECODE_DECODER_H
#define SPCC_TEST_EMULATOR_PTX_DECODE_DECODER_H

#include "Program.h"

namespace emulator::ptx {

Program decodeKernel(std::string_view ptx, std::string_view name);

} // namespace emulator::ptx

#endif // SPCC_TEST_EMULATOR_PTX_DECODE_DECODER_H
