// The HTML report's charts, as SVG.

#ifndef SPCC_LIB_TARGET_CHARTS_H
#define SPCC_LIB_TARGET_CHARTS_H

#include "spcc/Target/Report.h"

#include <span>

namespace spcc {

std::string escapeHtml(std::string_view text);

/// An instruction of a micro-batch, or of the update, which follows it.
struct Moment {
  const sprun::Instruction *instruction;
  std::string_view program;
  Timeline::Interval time;
  BytesByKind live;
  /// Whether it works on a tile of the experts.
  bool isForExperts;
  /// Whether it sends gradients in bf16.
  bool isForGradients;
};

std::vector<Moment> listMoments(const Report &report);

/// `seconds` is when the last moment ends.
std::string drawMemory(const Report &report, std::span<const Moment> moments,
                       double seconds);
std::string drawStreams(std::span<const Moment> moments, double seconds);

} // namespace spcc

#endif // SPCC_LIB_TARGET_CHARTS_H
