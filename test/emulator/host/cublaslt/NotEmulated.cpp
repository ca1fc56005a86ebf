// The other entry points that take a handle or an algorithm, which the real
// library would not understand. They ignore their arguments, so cublasLt.h is
// left out.

#include "host/gpu/Call.h"

static int notEmulated(const char *call) {
  std::lock_guard lock(emulator::stateLock());
  emulator::recordFault(emulator::fault("{} is not emulated", call));
  constexpr int statusNotSupported = 15;
  return statusNotSupported;
}

extern "C" {
int cublasLtMatmulAlgoCapGetAttribute() { return notEmulated(__func__); }
int cublasLtMatmulAlgoCheck() { return notEmulated(__func__); }
int cublasLtMatmulAlgoConfigGetAttribute() { return notEmulated(__func__); }
int cublasLtMatmulAlgoConfigSetAttribute() { return notEmulated(__func__); }
int cublasLtMatmulAlgoGetIds() { return notEmulated(__func__); }
int cublasLtMatmulAlgoInit() { return notEmulated(__func__); }
int cublasLtMatrixTransform() { return notEmulated(__func__); }
}
