// Products on Intel's matrix units (AMX), through oneDNN's matmul.
//
// Our kernels pack the operands and share out the work, so oneDNN gets them in
// the cache and in the layout that the units read, and copies nothing.

#ifndef SPRUN_BACKEND_CPU_AMX_H
#define SPRUN_BACKEND_CPU_AMX_H

#include <compare>
#include <cstdint>
#include <memory>

namespace sprun::cpu {

/// Whether the CPU has AMX, unless SPRUN_CPU_AMX says otherwise.
bool takesAmxPath();

/// The columns of a packed right operand. It has a row of so many 32-bit words
/// for each word of depth: one f32, or two bf16.
constexpr int64_t amxPanelWidth = 64;

/// c = a b, or c += a b, for a row-major `a`, one panel of `b`, and `c` in f32.
struct AmxShape {
  /// In bf16, `depth` is a multiple of 32, which fills the units' registers.
  int64_t rows, columns, depth, aStride, cStride;
  bool isBf16, accumulates;

  auto operator<=>(const AmxShape &) const = default;
};

/// One thread's products. oneDNN generates a shape's code at its first use, so
/// callers round their sizes to keep the shapes few.
class AmxProducts {
public:
  AmxProducts();
  ~AmxProducts();

  /// Returns false, and does nothing, if oneDNN has no fast code for the shape.
  bool multiply(const AmxShape &shape, void *a, void *b, float *c);

private:
  struct State;
  std::unique_ptr<State> state;
};

} // namespace sprun::cpu

#endif // SPRUN_BACKEND_CPU_AMX_H
