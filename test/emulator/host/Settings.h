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

/// The rest are for tests to set. "ncclSend:1" makes that call never return
/// on GPU 1.
constexpr const char *stallVariable = "SP_EMULATE_STALL";
/// A GPU that is not visible cannot be reached either, as in a control group.
constexpr const char *cgroupsVariable = "SP_EMULATE_CGROUPS";
/// "3" halves a scale of the fourth product in FP8 that a process computes.
constexpr const char *wrongScaleVariable = "SP_EMULATE_WRONG_SCALE";
/// 22203 makes NCCL that version, without what came later.
constexpr const char *ncclVersionVariable = "SP_EMULATE_NCCL_VERSION";
/// A file that gets a line for each call whose effect is on speed alone.
constexpr const char *logVariable = "SP_EMULATE_LOG";

/// The path of a sparse file in memory, through which ranks talk.
constexpr const char *fabricVariable = "SP_EMULATE_FABRIC";
constexpr int64_t fabricBytes = int64_t(1) << 48;

} // namespace emulator

#endif // SPCC_TEST_EMULATOR_HOST_SETTINGS_H
