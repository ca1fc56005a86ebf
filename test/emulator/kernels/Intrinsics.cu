// Bit and warp intrinsics, atomics and divergence, against plain loops.

#include "Check.cuh"

#include <algorithm>
#include <bit>
#include <span>

constexpr unsigned lanes = 32, allLanes = ~0U;
using Words = std::span<const unsigned>;

template <typename Function>
__global__ void applyToWarp(const unsigned *in, unsigned *out,
                            Function function) {
  unsigned index = blockIdx.x * lanes + threadIdx.x;
  out[index] = function(in[index], threadIdx.x);
}

/// `reference` sees the values of the whole warp.
template <typename Function, typename Reference>
void test(const char *name, Function function, Reference reference,
          unsigned seed = 3) {
  constexpr unsigned warps = 8;
  std::mt19937 random(seed);
  std::vector<unsigned> values(warps * lanes), expected;
  for (unsigned &value : values)
    value = unsigned(int(random()) >> random() % 32);
  for (unsigned index = 0; index < values.size(); ++index)
    expected.push_back(reference(values[index], index % lanes,
                                 Words(&values[index - index % lanes], lanes)));
  DeviceArray in(values);
  DeviceArray<unsigned> out(values.size());
  applyToWarp<<<warps, lanes>>>(in.get(), out.get(), function);
  expectEqual(name, out.read(), expected);
}

#define TEST(onDevice, onHost)                                                 \
  test(                                                                        \
      #onDevice,                                                               \
      [] __device__(unsigned x, unsigned lane) -> unsigned {                   \
        return onDevice;                                                       \
      },                                                                       \
      [](unsigned x, unsigned lane, Words warp) -> unsigned {                  \
        return onHost;                                                         \
      })

/// The word whose bit i is `bit(i)`.
template <typename Bit>
unsigned bitsWhere(Bit bit) {
  unsigned word = 0;
  for (unsigned index = 0; index < 32; ++index)
    word |= unsigned(bool(bit(index))) << index;
  return word;
}

unsigned sumOf(Words words) {
  return std::accumulate(words.begin(), words.end(), 0U);
}

__device__ unsigned signedField(unsigned x, unsigned start) {
  asm("bfe.s32 %0, %0, %1, 5;" : "+r"(x) : "r"(start));
  return x;
}

__device__ unsigned withField(unsigned x, unsigned start) {
  asm("bfi.b32 %0, 21, %0, %1, 5;" : "+r"(x) : "r"(start));
  return x;
}

__device__ unsigned choose(unsigned mask, unsigned ones, unsigned zeros) {
  asm("lop3.b32 %0, %0, %1, %2, 0xCA;" : "+r"(mask) : "r"(ones), "r"(zeros));
  return mask;
}

__device__ unsigned highestBit(unsigned x) {
  asm("bfind.u32 %0, %0;" : "+r"(x));
  return x;
}

void testBits() {
  TEST(__popc(x), std::popcount(x));
  TEST(__clz(x), std::countl_zero(x));
  TEST(__ffs(x), x ? std::countr_zero(x) + 1 : 0);
  TEST(highestBit(x), std::bit_width(x) - 1);
  TEST(__brev(x), bitsWhere([&](unsigned i) { return x >> (31 - i) & 1; }));
  TEST(__funnelshift_l(x, x, lane), std::rotl(x, lane));
  TEST(__funnelshift_rc(x, 0, 2 * lane), uint64_t{x} >> 2 * lane);
  TEST(__byte_perm(x, lane, 0x0413),
       x >> 24 | (x & 0xFF00) | lane << 16 | x << 24);
  TEST(signedField(x, lane), int(unsigned(int(x) >> lane) << 27) >> 27);
  TEST(withField(x, lane), (x & ~(31U << lane)) | 21U << lane);
  TEST(choose(x, lane, ~lane << 3), (x & lane) | (~x & ~lane << 3));
}

void testCollectives() {
  TEST(__shfl_sync(allLanes, x, lane * 3, 8),
       warp[lane / 8 * 8 + lane * 3 % 8]);
  TEST(__shfl_up_sync(allLanes, x, 3, 16), lane % 16 < 3 ? x : warp[lane - 3]);
  TEST(__shfl_down_sync(allLanes, x, 5, 16),
       lane % 16 > 10 ? x : warp[lane + 5]);
  TEST(__shfl_xor_sync(allLanes, x, 21), warp[lane ^ 21]);
  TEST(__ballot_sync(allLanes, x & 1),
       bitsWhere([&](unsigned i) { return warp[i] & 1; }));
  TEST(__any_sync(allLanes, x == 0), std::ranges::count(warp, 0) > 0);
  TEST(__all_sync(allLanes, x != 1), std::ranges::count(warp, 1) == 0);
  TEST(__match_any_sync(allLanes, x % 5),
       bitsWhere([&](unsigned i) { return warp[i] % 5 == x % 5; }));
  TEST(__reduce_max_sync(allLanes, x), std::ranges::max(warp));
  TEST(__reduce_min_sync(allLanes, int(x)),
       std::ranges::min(warp, std::less<int>()));
  TEST(__reduce_add_sync(0xFFFFU << (lane & 16), x),
       sumOf(warp.subspan(lane & 16, 16)));
  TEST(__syncthreads_count(x < 1000),
       std::ranges::count_if(warp, [](unsigned y) { return y < 1000; }));
}

__device__ unsigned sumAndMaximum(unsigned x, unsigned lane) {
  __shared__ unsigned sum, maximum;
  if (lane == 0)
    sum = maximum = 0;
  __syncwarp();
  atomicAdd(&sum, x);
  for (unsigned seen = 0; seen < x;)
    seen = atomicCAS(&maximum, seen, x);
  __syncwarp();
  return sum ^ maximum;
}

/// Each lane takes its own way, through a jump table and local memory.
__host__ __device__ __noinline__ unsigned wander(unsigned x) {
  unsigned visits[8] = {};
  for (unsigned step = x % 23; step > 0; --step) {
    ++visits[x % 8];
    switch (x % 7) {
    case 0:
      x = x * 3 + 1;
      break;
    case 1:
      x /= step;
      break;
    case 2:
      x ^= visits[step % 8] << 4;
      break;
    case 3:
      x += step * step;
      continue;
    case 4:
      x = ~x >> 1;
      break;
    case 5:
      return x;
    default:
      x -= 5;
    }
  }
  return x + visits[x % 8];
}

int main() {
  testBits();
  testCollectives();
  TEST(sumAndMaximum(x, lane), sumOf(warp) ^ std::ranges::max(warp));
  TEST(__shfl_xor_sync(allLanes, wander(x), 1), wander(warp[lane ^ 1]));
}
