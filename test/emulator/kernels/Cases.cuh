// The main function of a program that holds correct kernels and faulty twins.

#ifndef SPCC_TEST_EMULATOR_KERNELS_CASES_CUH
#define SPCC_TEST_EMULATOR_KERNELS_CASES_CUH

#include "Check.cuh"

#include <string_view>

struct Case {
  const char *name;
  void (*run)(const char *name, bool isFaulty);
};

/// With no argument, runs every correct kernel. With a name, runs that case's
/// faulty twin, which may hang a real GPU.
inline int runCases(int argc, char **argv, std::initializer_list<Case> cases) {
  bool hasRun = false;
  for (const Case &each : cases)
    if (argc == 1 || std::string_view(argv[1]) == each.name) {
      each.run(each.name, argc > 1);
      hasRun = true;
    }
  require(hasRun, "there is no such case");
  return 0;
}

/// Launches one block, which must copy `Count` integers in reverse order.
template <auto Kernel, int Count, int Threads = Count>
void expectReversal(const char *name, bool isFaulty) {
  auto values = distinctIntegers<int>(Count);
  DeviceArray input(values);
  DeviceArray<int> output(Count);
  Kernel<<<1, Threads>>>(input.get(), output.get(), isFaulty);
  expectEqual(name, output.read(), {values.rbegin(), values.rend()});
}

__device__ inline unsigned sharedAddress(const void *pointer) {
  return __cvta_generic_to_shared(pointer);
}

#endif // SPCC_TEST_EMULATOR_KERNELS_CASES_CUH
