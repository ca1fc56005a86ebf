// GEMMs by a group of four warps. They run asynchronously: their registers must
// be left alone from `beginGemms` until `awaitGemms`.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_HOPPER_WGMMA_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_HOPPER_WGMMA_CUH

#include "backend/cuda/kernels/hopper/Pipeline.cuh"

namespace sprun::cuda {

constexpr int groupRows = groupWarps * fragmentRows;

/// Keeps the compiler from moving other uses of the registers past this point.
template <int Columns>
__device__ __forceinline__ void pin(Fragment<Columns> &x) {
  x.forEach([](float &value, int, int, int) {
    asm volatile("" : "+f"(value)::"memory");
  });
}

template <int Columns>
__device__ __forceinline__ void pin(Operand<Columns> &x) {
#pragma unroll
  for (int pair = 0; pair < Columns / 4; ++pair)
    asm volatile("" : "+r"(x.pairs[pair / 4][pair % 4])::"memory");
}

template <typename... Registers>
__device__ __forceinline__ void beginGemms(Registers &...registers) {
  (pin(registers), ...);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ inline void commitGemms() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits for all but the last `Pending` GEMMs, which wrote `results`.
template <int Pending, typename... Results>
__device__ __forceinline__ void awaitGemms(Results &...results) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
  (pin(results), ...);
}

/// Tells wgmma where an operand lies in swizzled panels.
class Descriptor {
public:
  template <int Tokens, int Size>
  __device__ explicit Descriptor(const Panels<Tokens, Size> &panels,
                                 int offset = 0)
      : low((sharedAddress(&panels) + offset) / 16 | panels.panelBytes / 16
                                                         << 16) {}

  __device__ uint64_t plus(int bytes) const {
    constexpr uint64_t eightRows = 8 * panelRowBytes / 16, swizzles128 = 1;
    return swizzles128 << 62 | eightRows << 32 | (low + bytes / 16);
  }

private:
  uint32_t low;
};

#define SPRUN_GROUP(x, g)                                                      \
  "+f"((x).values[g][0]), "+f"((x).values[g][1]), "+f"((x).values[g][2]),      \
      "+f"((x).values[g][3])
#define SPRUN_PANEL(x, g)                                                      \
  SPRUN_GROUP(x, g), SPRUN_GROUP(x, (g) + 1), SPRUN_GROUP(x, (g) + 2),         \
      SPRUN_GROUP(x, (g) + 3), SPRUN_GROUP(x, (g) + 4),                        \
      SPRUN_GROUP(x, (g) + 5), SPRUN_GROUP(x, (g) + 6),                        \
      SPRUN_GROUP(x, (g) + 7)
#define SPRUN_FIRST_PANEL                                                      \
  "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,"                     \
  "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define SPRUN_WGMMA_64                                                         \
  "wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 {" SPRUN_FIRST_PANEL   \
  "}, "
#define SPRUN_WGMMA_128                                                        \
  "wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16 {" SPRUN_FIRST_PANEL  \
  ","                                                                          \
  "%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,"           \
  "%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"            \
  "}, "

/// Sixteen steps of a sum, with both operands in shared memory. They run along
/// the operands' rows, or down their columns if `IsTransposed`.
template <bool Adds, bool IsTransposed, int Columns>
__device__ __forceinline__ void multiply(Fragment<Columns> &sums, uint64_t a,
                                         uint64_t b) {
  if constexpr (Columns == 64)
    asm volatile(SPRUN_WGMMA_64 "%32, %33, %34, 1, 1, %35, %35;"
                 : SPRUN_PANEL(sums, 0)
                 : "l"(a), "l"(b), "n"(int{Adds}), "n"(int{IsTransposed}));
  else
    asm volatile(SPRUN_WGMMA_128 "%64, %65, %66, 1, 1, %67, %67;"
                 : SPRUN_PANEL(sums, 0), SPRUN_PANEL(sums, 8)
                 : "l"(a), "l"(b), "n"(int{Adds}), "n"(int{IsTransposed}));
}

/// The same with `a` in registers, for up to 128 columns from `First` on.
template <bool Adds, bool IsTransposed, int First = 0, int Columns>
__device__ __forceinline__ void multiply(Fragment<Columns> &sums,
                                         const uint32_t (&a)[4], uint64_t b) {
  if constexpr (Columns - First == 64)
    asm volatile(SPRUN_WGMMA_64 "{%32,%33,%34,%35}, %36, %37, 1, 1, %38;"
                 : SPRUN_PANEL(sums, First / 8)
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b),
                   "n"(int{Adds}), "n"(int{IsTransposed}));
  else
    asm volatile(SPRUN_WGMMA_128 "{%64,%65,%66,%67}, %68, %69, 1, 1, %70;"
                 : SPRUN_PANEL(sums, First / 8),
                   SPRUN_PANEL(sums, First / 8 + 8)
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b),
                   "n"(int{Adds}), "n"(int{IsTransposed}));
}

/// Adds sixteen steps to the widest sums, where each operand has its own way.
template <bool TransposesA, bool TransposesB>
__device__ __forceinline__ void multiplyWide(Fragment<256> &sums, uint64_t a,
                                             uint64_t b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n256k16.f32.bf16.bf16 "
      "{" SPRUN_FIRST_PANEL ","
      "%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,"
      "%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63,"
      "%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,"
      "%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95,"
      "%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,"
      "%108,%109,%110,%111,%112,%113,%114,%115,%116,%117,%118,%119,"
      "%120,%121,%122,%123,%124,%125,%126,%127"
      "}, %128, %129, 1, 1, 1, %130, %131;"
      : SPRUN_PANEL(sums, 0), SPRUN_PANEL(sums, 8), SPRUN_PANEL(sums, 16),
        SPRUN_PANEL(sums, 24)
      : "l"(a), "l"(b), "n"(int{TransposesA}), "n"(int{TransposesB}));
}

#undef SPRUN_GROUP
#undef SPRUN_PANEL
#undef SPRUN_FIRST_PANEL
#undef SPRUN_WGMMA_64
#undef SPRUN_WGMMA_128

/// Starts products = a[top...] b[first...]ᵀ.
template <int Columns, int ATokens, int BTokens, int Size>
__device__ __forceinline__ void
startDotProducts(Fragment<Columns> &products, const Panels<ATokens, Size> &a,
                 int top, const Panels<BTokens, Size> &b, int first = 0) {
  Descriptor left(a, top * panelRowBytes), right(b, first * panelRowBytes);
  beginGemms(products);
  multiply<false, false>(products, left.plus(0), right.plus(0));
#pragma unroll
  for (int depth = 16; depth < Size; depth += 16) {
    int panel = depth / panelColumns, within = depth % panelColumns * 2;
    multiply<true, false>(products, left.plus(panel * a.panelBytes + within),
                          right.plus(panel * b.panelBytes + within));
  }
  commitGemms();
}

/// Starts products = a bᵀ.
template <int Tokens, int Size>
__device__ __forceinline__ void
startDotProducts(Fragment<Tokens> &products, Operand<Size> &a,
                 const Panels<Tokens, Size> &b) {
  Descriptor right(b);
  beginGemms(products, a);
  multiply<false, false>(products, a.pairs[0], right.plus(0));
#pragma unroll
  for (int depth = 16; depth < Size; depth += 16)
    multiply<true, false>(products, a.pairs[depth / 16],
                          right.plus(depth / panelColumns * b.panelBytes +
                                     depth % panelColumns * 2));
  commitGemms();
}

/// Starts sums += weights b[first...].
template <int Tokens, int BTokens, int Size>
__device__ __forceinline__ void
startWeightedSums(Fragment<Size> &sums, Operand<Tokens> &weights,
                  const Panels<BTokens, Size> &b, int first = 0) {
  Descriptor right(b, first * panelRowBytes);
  beginGemms(sums, weights);
#pragma unroll
  for (int token = 0; token < Tokens; token += 16) {
    multiply<true, true>(sums, weights.pairs[token / 16],
                         right.plus(token * panelRowBytes));
    if constexpr (Size > 128)
      multiply<true, true, 128>(
          sums, weights.pairs[token / 16],
          right.plus(2 * b.panelBytes + token * panelRowBytes));
  }
  commitGemms();
}

/// Starts sums = aᵀ b, for one panel of each.
template <int Tokens, int ASize, int BSize>
__device__ __forceinline__ void
startOuterProducts(Fragment<panelColumns> &sums, const Panels<Tokens, ASize> &a,
                   int aPanel, const Panels<Tokens, BSize> &b, int bPanel) {
  Descriptor left(a, aPanel * a.panelBytes), right(b, bPanel * b.panelBytes);
  beginGemms(sums);
  multiply<false, true>(sums, left.plus(0), right.plus(0));
#pragma unroll
  for (int token = 16; token < Tokens; token += 16)
    multiply<true, true>(sums, left.plus(token * panelRowBytes),
                         right.plus(token * panelRowBytes));
  commitGemms();
}

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_KERNELS_HOPPER_WGMMA_CUH
