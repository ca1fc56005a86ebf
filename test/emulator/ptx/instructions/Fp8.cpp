// Conversions of E4M3, and the product of f16 pairs that goes with them. The
// arithmetic is that of CUDA's own headers, which run on a host too.

#include "instructions/Instructions.h"
#include "instructions/Lanewise.h"

#include <cuda_fp8.h>

namespace emulator::ptx {
namespace {

float fromHalf(uint32_t bits) {
  return __half2float(__half_raw{static_cast<uint16_t>(bits)});
}

uint32_t toHalf(float value) { return __half_raw(__float2half_rn(value)).x; }

uint16_t toCodes(float high, float low) {
  return __nv_cvt_float2_to_fp8x2({low, high}, __NV_SATFINITE, __NV_E4M3);
}

} // namespace

Action decodeFp8(Form &form) {
  if (form.opcode == "mul" && form.take("f16x2")) {
    form.take("rn");
    return lanewise(form, [](uint32_t a, uint32_t b) {
      return toHalf(fromHalf(a) * fromHalf(b)) |
             toHalf(fromHalf(a >> 16) * fromHalf(b >> 16)) << 16;
    });
  }
  if (form.opcode != "cvt" || !form.take("e4m3x2"))
    return {};
  form.expect({"rn"});
  // Only a conversion to FP8 saturates, and it must.
  if (!form.take("satfinite")) {
    form.expect({"f16x2"});
    return lanewise(form, [](uint16_t codes) {
      __half2_raw halves = __nv_cvt_fp8x2_to_halfraw2(codes, __NV_E4M3);
      return halves.x | uint32_t{halves.y} << 16;
    });
  }
  if (form.take("f16x2"))
    return lanewise(form, [](uint32_t halves) {
      return toCodes(fromHalf(halves >> 16), fromHalf(halves));
    });
  form.require(form.takeType() == f32);
  return lanewise(form,
                  [](float high, float low) { return toCodes(high, low); });
}

} // namespace emulator::ptx
