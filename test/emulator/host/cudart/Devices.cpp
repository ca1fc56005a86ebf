#include "host/cudart/Entry.h"
#include "host/gpu/Stream.h"

using namespace emulator;

static cudaDeviceProp describeDevice(int device) {
  requireDevice(device);
  const Machine &gpu = machine();
  cudaDeviceProp properties{};
  fmt::format_to(properties.name, "Emulated sm_{}", gpu.arch);
  properties.uuid.bytes[0] = char(gpu.slots[device] + 1);
  properties.pciBusID = gpu.slots[device] + 1;
  properties.major = gpu.arch / 10;
  properties.minor = gpu.arch % 10;
  properties.totalGlobalMem = gpu.memoryBytes;
  properties.multiProcessorCount = multiprocessors;
  properties.warpSize = 32;
  properties.regsPerBlock = properties.regsPerMultiprocessor = 65536;
  properties.maxThreadsPerBlock = maxThreadsPerBlock;
  properties.maxThreadsPerMultiProcessor = gpu.threadsPerMultiprocessor;
  properties.maxBlocksPerMultiProcessor = gpu.blocksPerMultiprocessor;
  std::ranges::copy(maxBlock, properties.maxThreadsDim);
  std::ranges::copy(maxGrid, properties.maxGridSize);
  properties.sharedMemPerBlock = defaultSharedBytes;
  properties.sharedMemPerBlockOptin = gpu.optInSharedBytes;
  properties.sharedMemPerMultiprocessor = gpu.sharedBytesPerMultiprocessor();
  properties.reservedSharedMemPerBlock = gpu.reservedSharedBytes;
  properties.memPitch = maxPitch;
  properties.unifiedAddressing = properties.canMapHostMemory = 1;
  properties.concurrentKernels = properties.streamPrioritiesSupported = 1;
  return properties;
}

static int readAttribute(const cudaDeviceProp &device,
                         cudaDeviceAttr attribute) {
  const std::map<cudaDeviceAttr, size_t> values = {
      {cudaDevAttrComputeCapabilityMajor, device.major},
      {cudaDevAttrComputeCapabilityMinor, device.minor},
      {cudaDevAttrPciBusId, device.pciBusID},
      {cudaDevAttrMultiProcessorCount, device.multiProcessorCount},
      {cudaDevAttrWarpSize, device.warpSize},
      {cudaDevAttrMaxRegistersPerBlock, device.regsPerBlock},
      {cudaDevAttrMaxRegistersPerMultiprocessor, device.regsPerMultiprocessor},
      {cudaDevAttrMaxThreadsPerBlock, device.maxThreadsPerBlock},
      {cudaDevAttrMaxThreadsPerMultiProcessor,
       device.maxThreadsPerMultiProcessor},
      {cudaDevAttrMaxBlocksPerMultiprocessor,
       device.maxBlocksPerMultiProcessor},
      {cudaDevAttrMaxBlockDimX, device.maxThreadsDim[0]},
      {cudaDevAttrMaxBlockDimY, device.maxThreadsDim[1]},
      {cudaDevAttrMaxBlockDimZ, device.maxThreadsDim[2]},
      {cudaDevAttrMaxGridDimX, device.maxGridSize[0]},
      {cudaDevAttrMaxGridDimY, device.maxGridSize[1]},
      {cudaDevAttrMaxGridDimZ, device.maxGridSize[2]},
      {cudaDevAttrMaxSharedMemoryPerBlock, device.sharedMemPerBlock},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, device.sharedMemPerBlockOptin},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor,
       device.sharedMemPerMultiprocessor},
      {cudaDevAttrReservedSharedMemoryPerBlock,
       device.reservedSharedMemPerBlock},
      {cudaDevAttrMaxPitch, device.memPitch},
      {cudaDevAttrUnifiedAddressing, device.unifiedAddressing},
      {cudaDevAttrHostNumaId, 0},
      {cudaDevAttrComputeMode, cudaComputeModeDefault}};
  auto found = values.find(attribute);
  if (found == values.end())
    throw fault("device attribute {} is not emulated", int(attribute));
  return found->second;
}

cudaError_t cudaDriverGetVersion(int *version) {
  return enter(__func__, cudaErrorLaunchFailure,
               [&] { *version = machine().driverVersion; });
}

cudaError_t cudaRuntimeGetVersion(int *version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
  return runtimeCall([&] { *count = machine().slots.size(); });
}

cudaError_t cudaSetDevice(int device) {
  return runtimeCall([&] {
    requireDevice(device);
    currentDevice() = device;
  });
}

cudaError_t cudaGetDevice(int *device) {
  return runtimeCall([&] { *device = currentDevice(); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device) {
  return runtimeCall([&] { *properties = describeDevice(device); });
}

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute,
                                   int device) {
  return runtimeCall(
      [&] { *value = readAttribute(describeDevice(device), attribute); });
}

cudaError_t cudaDeviceSynchronize() {
  return runtimeCall([] {
    for (const auto &[handle, stream] : Streams::all())
      if (stream->device == currentDevice())
        stream->requireNotCaptured();
    finish(allWorkOf(currentDevice()));
  });
}
