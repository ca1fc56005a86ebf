// The families of instructions. Each returns an empty Action for a statement
// that is not its own, and then leaves the Form as it was.

#ifndef SPCC_TEST_EMULATOR_PTX_INSTRUCTIONS_INSTRUCTIONS_H
#define SPCC_TEST_EMULATOR_PTX_INSTRUCTIONS_INSTRUCTIONS_H

#include "decode/Form.h"

namespace emulator::ptx {

Action decodeMove(Form &form);
Action decodeFp8(Form &form);
Action decodeFloat(Form &form);
Action decodeInteger(Form &form);
Action decodeBits(Form &form);
Action decodeCompare(Form &form);
Action decodeConvert(Form &form);
Action decodeControl(Form &form);
Action decodeLoadStore(Form &form);
Action decodeAtomic(Form &form);
Action decodeWarpwide(Form &form);
Action decodeBarrier(Form &form);
Action decodeMbarrier(Form &form);
Action decodeBulkCopy(Form &form);
Action decodeAsyncCopy(Form &form);
Action decodeMma(Form &form);
Action decodeWgmma(Form &form);

} // namespace emulator::ptx

#endif // SPCC_TEST_EMULATOR_PTX_INSTRUCTIONS_INSTRUCTIONS_H
