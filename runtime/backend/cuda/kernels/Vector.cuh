// Loads and stores of N elements as floats. N is 8, for 16-byte accesses, where
// a call's tensors allow it, and otherwise 1.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_VECTOR_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_VECTOR_CUH

#include "backend/cuda/Launch.h"

#include <cstdint>

namespace sprun::cuda {

/// Only ever stored: arithmetic is in f32.
struct Bf16 {
  uint16_t bits;
};

constexpr int warpLanes = 32;
constexpr unsigned allLanes = 0xFFFFFFFF;
constexpr float log2OfE = 1.4426950408889634F;

__host__ __device__ constexpr int64_t divideUp(int64_t count, int64_t size) {
  return (count + size - 1) / size;
}

__device__ inline uint32_t packBf16(float low, float high) {
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

__device__ inline float lowBf16(uint32_t pair) {
  return __uint_as_float(pair << 16);
}

__device__ inline float highBf16(uint32_t pair) {
  return __uint_as_float(pair & 0xFFFF0000);
}

/// Results too small for a normal float are 0.
__device__ inline float fastExp2(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

/// Its relative error is up to 2⁻¹¹, a quarter of a rounding to bf16.
__device__ inline float fastTanh(float x) {
  float y;
  asm("tanh.approx.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

/// The derivative of tanh, from its value. It is 0 at -infinity, which stands
/// for a hidden score.
__device__ inline float tanhSlope(float value) {
  return __saturatef(fmaf(-value, value, 1));
}

template <int N>
struct Floats {
  float values[N];

  __device__ float &operator[](int index) { return values[index]; }
  __device__ float operator[](int index) const { return values[index]; }
};

template <int N>
__device__ Floats<N> load(const float *from) {
  if constexpr (N == 1) {
    return {*from};
  } else {
    const auto *quads = reinterpret_cast<const float4 *>(from);
    float4 a = quads[0], b = quads[1];
    return {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};
  }
}

template <int N>
__device__ Floats<N> load(const Bf16 *from) {
  if constexpr (N == 1) {
    return {lowBf16(from->bits)};
  } else {
    uint4 pairs = *reinterpret_cast<const uint4 *>(from);
    return {lowBf16(pairs.x),  highBf16(pairs.x), lowBf16(pairs.y),
            highBf16(pairs.y), lowBf16(pairs.z),  highBf16(pairs.z),
            lowBf16(pairs.w),  highBf16(pairs.w)};
  }
}

template <int N>
__device__ void store(float *to, const Floats<N> &x) {
  if constexpr (N == 1) {
    *to = x[0];
  } else {
    reinterpret_cast<float4 *>(to)[0] = {x[0], x[1], x[2], x[3]};
    reinterpret_cast<float4 *>(to)[1] = {x[4], x[5], x[6], x[7]};
  }
}

template <int N>
__device__ void store(Bf16 *to, const Floats<N> &x) {
  if constexpr (N == 1)
    to->bits = static_cast<uint16_t>(packBf16(x[0], 0));
  else
    *reinterpret_cast<uint4 *>(to) = {
        packBf16(x[0], x[1]), packBf16(x[2], x[3]), packBf16(x[4], x[5]),
        packBf16(x[6], x[7])};
}

template <int N>
__device__ Floats<N> operator+(Floats<N> a, const Floats<N> &b) {
  for (int i = 0; i < N; ++i)
    a[i] += b[i];
  return a;
}

/// Rows of dense elements, with any stride between them.
template <typename T>
struct Rows {
  explicit Rows(const Tensor &tensor)
      : data(tensor.at<T>()), stride(tensor ? tensor.strides[0] : 0) {}
  Rows(T *data, int64_t stride) : data(data), stride(stride) {}

  __device__ T *operator[](int64_t row) const { return data + row * stride; }
  __device__ explicit operator bool() const { return data != nullptr; }

  T *data;
  int64_t stride;
};

/// Whether each run of the last dimension starts at a multiple of 16 bytes.
inline bool hasAlignedRows(const Tensor &tensor) {
  int64_t bits = reinterpret_cast<intptr_t>(tensor.data);
  for (size_t dim = 0; dim + 1 < tensor.shape.size(); ++dim)
    if (tensor.shape[dim] > 1)
      bits |= tensor.strides[dim] * sizeOf(tensor.dtype);
  return bits % 16 == 0;
}

template <int N>
using Width = std::integral_constant<int, N>;

/// Calls `body` with the widest N at which `tensors` can be walked in runs of
/// `length` elements.
template <typename Body>
void withWidth(int64_t length, std::initializer_list<Tensor> tensors,
               Body body) {
  if (length % 8 == 0 &&
      std::all_of(tensors.begin(), tensors.end(), hasAlignedRows))
    body(Width<8>());
  else
    body(Width<1>());
}

/// Calls `body` with a value of the tensor's type. An i32 moves as a float.
template <typename Body>
void withType(const Tensor &tensor, Body body) {
  if (tensor.dtype == DType::BF16)
    body(Bf16());
  else
    body(0.0F);
}

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_KERNELS_VECTOR_CUH
