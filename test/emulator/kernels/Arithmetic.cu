// What nvcc makes of ordinary expressions, against the same on the host.

#include "Check.cuh"

#include <bit>
#include <cmath>
#include <cstring>
#include <cuda_bf16.h>

constexpr int count = 1024;

template <typename In, typename Out, typename Function>
__global__ void applyToPairs(const In *in, Out *out, Function function) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  out[index] = function(in[index], in[count + index]);
}

template <typename In, typename Function>
auto onDevice(const std::vector<In> &values, Function function) {
  DeviceArray in(values);
  DeviceArray<decltype(function(In(), In()))> out(count);
  applyToPairs<<<count / 64, 64>>>(in.get(), out.get(), function);
  return out.read();
}

template <typename In, typename Function>
void expectSame(const char *name, const std::vector<In> &values,
                Function function) {
  auto actual = onDevice(values, function), expected = actual;
  for (int index = 0; index < count; ++index)
    expected[index] = function(values[index], values[count + index]);
  expectEqual(name, actual, expected);
}

/// `ulps` is the bound that CUDA documents for the function.
template <typename T, typename Function>
void expectClose(const char *name, const std::vector<T> &values, int ulps,
                 Function function, long double (*exact)(long double)) {
  std::vector<T> actual = onDevice(values, function), expected = actual;
  for (int index = 0; index < count; ++index) {
    T nearest = exact(values[index]), size = std::abs(nearest);
    T ulp = std::nextafter(size, T(INFINITY)) - size;
    if (!(std::abs(actual[index] - nearest) <= ulps * ulp))
      expected[index] = nearest;
  }
  expectEqual(name, actual, expected);
}

/// Of every size, and never zero.
template <typename T>
std::vector<T> integers(unsigned seed = 1) {
  std::mt19937_64 random(seed);
  std::vector<T> values(2 * count);
  for (T &value : values)
    do
      value = T(T(random()) >> random() % (8 * sizeof(T) - 2));
    while (value == 0);
  return values;
}

template <typename T>
std::vector<T> reals(int lowestExponent, int highestExponent, bool hasSigns,
                     unsigned seed = 2) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<double> exponent(lowestExponent,
                                                  highestExponent);
  std::vector<T> values(2 * count);
  for (T &value : values)
    value = std::exp2(exponent(random)) * (hasSigns && random() % 2 ? -1 : 1);
  return values;
}

#define BOTH(Type, expression)                                                 \
  [] __host__ __device__(Type a, Type b) {                                     \
    static_cast<void>(b);                                                      \
    return expression;                                                         \
  }
#define SAME(Type, values, expression)                                         \
  expectSame(#expression, values, BOTH(Type, expression))
#define CLOSE(Type, values, function, ulps)                                    \
  expectClose(#function, values, ulps, BOTH(Type, std::function(a)),           \
              function##l)

template <typename T>
void testIntegers() {
  using U = std::make_unsigned_t<T>;
  auto values = integers<T>();
  SAME(T, values, T(a / b ^ a % 7 ^ b / 10));
  SAME(T, values, T(a % b));
  SAME(T, values, T(uint64_t(a) * uint64_t(b) + uint64_t(a) - 3));
  SAME(T, values, T(a >> (b & 7) ^ U(a) << (b >> 3 & 7) ^ (~a & b)));
  SAME(T, values, T(std::min(a, b) ^ std::max(a, T(5)) ^ (a >> 3 & 31)));
  SAME(T, values, int64_t(__int128(a) * (b >> 2) >> 40));
  SAME(T, values, double(float(a)) + double(b));
}

void testFloats() {
  auto mixed = reals<float>(-20, 20, true);
  SAME(float, mixed, a / b);
  SAME(float, mixed, std::fma(a, b, a));
  SAME(float, mixed, std::sqrt(std::abs(a)));
  SAME(float, mixed, std::fmod(a, b));
  SAME(float, mixed, std::copysign(std::fmin(a, b), std::fmax(a, 1.f) - b));
  SAME(float, mixed, std::floor(a) + std::ceil(b) + std::round(a));
  SAME(float, mixed, int(a) + int64_t(double(b) * 1024) + std::lrint(a));
  SAME(float, mixed, float(double(a) / double(b)));
  SAME(float, mixed, float(__float2bfloat16(a)));
  SAME(float, mixed, float(__double2bfloat16(double(a) * b)));
  SAME(float, mixed, __high2float(__floats2bfloat162_rn(a, b)));
  SAME(float, mixed, float(__nv_bfloat16(a) * __nv_bfloat16(b)));
  SAME(float, mixed, int(__nv_bfloat16(a) < __nv_bfloat16(b)));
}

void testLibrary() {
  auto small = reals<float>(-10, 6, true), large = reals<float>(-10, 60, false);
  CLOSE(float, small, exp, 2);
  CLOSE(float, small, exp2, 2);
  CLOSE(float, small, tanh, 2);
  CLOSE(float, small, erf, 2);
  CLOSE(float, large, log, 1);
  CLOSE(float, large, log1p, 1);
  // Large angles take a slow path through a table and local memory.
  CLOSE(float, large, sin, 2);
  CLOSE(float, large, cos, 2);
  CLOSE(double, reals<double>(-10, 8, true), exp, 1);
  CLOSE(double, reals<double>(-10, 200, false), log, 1);
  CLOSE(double, reals<double>(-10, 200, true), sin, 2);
}

int main() {
  testIntegers<int8_t>();
  testIntegers<uint16_t>();
  testIntegers<int16_t>();
  testIntegers<int32_t>();
  testIntegers<uint32_t>();
  testIntegers<int64_t>();
  testIntegers<uint64_t>();
  testFloats();
  testLibrary();
}
