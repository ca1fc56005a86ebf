// The devices that a plan can be for, and what each can do.

#ifndef SPRUN_SCHEMA_TARGET_H
#define SPRUN_SCHEMA_TARGET_H

#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string_view>

namespace sprun {

enum class Target { Cpu, Sm80, Sm90 };
constexpr Target allTargets[] = {Target::Cpu, Target::Sm80, Target::Sm90};

struct TargetTraits {
  std::string_view name;
  /// The device whose rates the cost model assumes, unless a job names one.
  std::string_view usualDevice;
  /// The CUDA backend runs it, and its arena is not in the host's memory.
  bool isGpu;
  /// Whether collectives and transfers run while kernels do.
  bool overlapsStreams;
  /// Whether activations may be f32. Every target has bf16.
  bool supportsF32;
  /// Whether it has GEMMs in FP8 with a scale for each row.
  bool supportsFp8;
  /// Attention's head size is a multiple of the first, and at most the second.
  int64_t headSizeMultiple, maxHeadSize;
  /// Attention skips or masks tiles of this many queries and keys.
  int64_t maskTile;
  /// The size of the kernels' `scratch` operand in 32-bit words, or 0 for none.
  int64_t scratchWords;
  /// The default number of targets in a tile of the loss.
  int64_t lossTile;
  /// The kernels' work that takes about a tenth of a second, on an H100 or on
  /// two CPU cores.
  double workPerTenthSecond;
};

constexpr TargetTraits traitsOf(Target target) {
  auto gpu = [&](std::string_view name, std::string_view usualDevice) {
    return TargetTraits{
        .name = name,
        .usualDevice = usualDevice,
        .isGpu = true,
        .overlapsStreams = true,
        .supportsF32 = false,
        .supportsFp8 = target == Target::Sm90,
        .headSizeMultiple = 8,
        .maxHeadSize = 512,
        .maskTile = 128,
        // What cuBLASLt recommends for Hopper. Reductions use it too.
        .scratchWords = 8 << 20,
        // Each tile reads and writes the output layer's whole gradient. A GPU's
        // GEMM is so fast that only a large tile hides that.
        .lossTile = 4096,
        .workPerTenthSecond = 5e13};
  };
  switch (target) {
  case Target::Cpu:
    return {.name = "cpu",
            .usualDevice = "cpu",
            .isGpu = false,
            .overlapsStreams = false,
            .supportsF32 = true,
            .supportsFp8 = true,
            .headSizeMultiple = 2,
            .maxHeadSize = INT64_MAX,
            .maskTile = 64,
            .scratchWords = 0,
            .lossTile = 512,
            .workPerTenthSecond = 2e10};
  case Target::Sm80:
    return gpu("sm_80", "a100");
  case Target::Sm90:
    return gpu("sm_90", "h100");
  }
  std::abort();
}

constexpr std::string_view nameOf(Target target) {
  return traitsOf(target).name;
}

constexpr std::optional<Target> findTarget(std::string_view name) {
  for (Target target : allTargets)
    if (nameOf(target) == name)
      return target;
  return std::nullopt;
}

constexpr bool isGpu(Target target) { return traitsOf(target).isGpu; }

constexpr bool supportsHeadSize(Target target, int64_t size) {
  TargetTraits traits = traitsOf(target);
  return size % traits.headSizeMultiple == 0 && size <= traits.maxHeadSize;
}

} // namespace sprun

#endif // SPRUN_SCHEMA_TARGET_H
