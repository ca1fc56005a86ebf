// What the test programs share. Each runs on a real GPU as well.

#ifndef SPCC_TEST_EMULATOR_KERNELS_CHECK_CUH
#define SPCC_TEST_EMULATOR_KERNELS_CHECK_CUH

#include <cstdio>
#include <cstdlib>
#include <cuda_runtime.h>
#include <numeric>
#include <random>
#include <vector>

inline void require(bool condition, const char *what) {
  if (condition)
    return;
  std::fprintf(stderr, "failed: %s\n", what);
  std::exit(1);
}

inline void check(cudaError_t status) {
  require(status == cudaSuccess, cudaGetErrorString(status));
}

template <typename T>
class DeviceArray {
public:
  explicit DeviceArray(size_t count) : count(count) {
    check(cudaMalloc(&data, count * sizeof(T)));
  }
  explicit DeviceArray(const std::vector<T> &values)
      : DeviceArray(values.size()) {
    check(cudaMemcpy(data, values.data(), count * sizeof(T),
                     cudaMemcpyHostToDevice));
  }
  DeviceArray(const DeviceArray &) = delete;
  ~DeviceArray() { cudaFree(data); }

  T *get() const { return data; }

  std::vector<T> read() const {
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
    std::vector<T> values(count);
    check(cudaMemcpy(values.data(), data, count * sizeof(T),
                     cudaMemcpyDeviceToHost));
    return values;
  }

private:
  T *data = nullptr;
  size_t count;
};

/// Their sums of products are exact in any order, so nothing needs a tolerance.
template <typename T>
std::vector<T> smallIntegers(size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<T> values(count);
  for (T &value : values)
    value = T(float(random() % 17) - 8);
  return values;
}

/// 1, 2, 3 and so on.
template <typename T>
std::vector<T> distinctIntegers(size_t count) {
  std::vector<T> values(count);
  std::iota(values.begin(), values.end(), 1);
  return values;
}

struct Strides {
  int outer, inner;
};

/// The m by n product, row by row. `inner` is the stride along k.
template <typename T>
std::vector<float> multiply(const std::vector<T> &a, Strides aStrides,
                            const std::vector<T> &b, Strides bStrides, int m,
                            int n, int k) {
  std::vector<float> product(m * n);
  for (int row = 0; row < m; ++row)
    for (int column = 0; column < n; ++column)
      for (int step = 0; step < k; ++step)
        product[row * n + column] +=
            float(a[row * aStrides.outer + step * aStrides.inner]) *
            float(b[column * bStrides.outer + step * bStrides.inner]);
  return product;
}

template <typename T>
void expectEqual(const char *name, const std::vector<T> &actual,
                 const std::vector<T> &expected) {
  require(actual.size() == expected.size(), name);
  for (size_t index = 0; index < actual.size(); ++index) {
    if (actual[index] == expected[index])
      continue;
    std::fprintf(stderr, "%s: element %zu is %.17g, not %.17g\n", name, index,
                 double(actual[index]), double(expected[index]));
    std::exit(1);
  }
  std::printf("%s: %zu elements match\n", name, actual.size());
}

#endif // SPCC_TEST_EMULATOR_KERNELS_CHECK_CUH
