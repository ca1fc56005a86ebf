// What sp-emulate tells the stand-ins, through the environment.

#ifndef SPCC_TEST_EMULATOR_HOST_SETTINGS_H
#define SPCC_TEST_EMULATOR_HOST_SETTINGS_H

#include <cstdint>

namespace emulator {

/// 90 for sm_90.
constexpr const char *archVariable = "SP_EMULATE_ARCH";
constexpr const char *devicesVariable = "SP_EMULATE_DEVICES";
constexpr const char *memoryVariable = "SP_EMULATE_MEMORY";
/// 12040 for CUDA 12.4.
constexpr const char *driverVariable = "SP_EMULATE_DRIVER";

/// The path of a sparse file in memory, through which ranks talk.
constexpr const char *fabricVariable = "SP_EMULATE_FABRIC";
constexpr int64_t fabricBytes = int64_t(1) << 48;

} // namespace emulator

#endif // SPCC_TEST_EMULATOR_HOST_SETTINGS_H
