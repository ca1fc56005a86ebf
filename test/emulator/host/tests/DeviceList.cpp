// A module, for a test to load as sprun loads its backend.

#include <cstdio>
#include <cuda_runtime_api.h>

extern "C" void listDevices() {
  int driver = 0, count = 0;
  cudaDriverGetVersion(&driver);
  std::printf("driver %d: %s\n", driver,
              cudaGetErrorName(cudaGetDeviceCount(&count)));
  for (int index = 0; index < count; ++index) {
    cudaDeviceProp device{};
    cudaGetDeviceProperties(&device, index);
    std::printf("bus %d: sm_%d%d, %zu KiB shared, %zu MiB\n", device.pciBusID,
                device.major, device.minor, device.sharedMemPerBlockOptin >> 10,
                device.totalGlobalMem >> 20);
  }
}
