// The sizes of the recurrent kernels' workspaces, in 32-bit words. The compiler
// reserves memory by these formulas, and the kernels lay it out. Released plans
// were allocated by them, so no size may grow.

#ifndef SPRUN_SCHEMA_RECURRENTLAYOUT_H
#define SPRUN_SCHEMA_RECURRENTLAYOUT_H

#include "schema/Target.h"

#include <algorithm>
#include <cstdint>

namespace sprun {

/// The recurrent kernels work on chunks of this many tokens.
constexpr int chunkTokens = 64;
constexpr int maxConvTaps = 4;
/// A GPU's kernels are built for keys of this size, and pad smaller ones.
constexpr int maxGpuStateSize = 128;

constexpr int64_t chunkCount(int64_t length) {
  return (length + chunkTokens - 1) / chunkTokens;
}

/// For the delta rule's keys and values, and for heads of unit length.
constexpr bool supportsStateSize(Target target, int64_t size) {
  return !isGpu(target) || (size % 8 == 0 && size <= maxGpuStateSize);
}

struct RecurrentShape {
  int64_t rows, length, heads, keyHeads, keySize, valueSize, elementBytes;
};

/// The delta rule's workspace has a record for each chunk of each value head.
/// These are the sizes of a record's parts.
struct DeltaRuleRecord {
  constexpr DeltaRuleRecord(Target target, RecurrentShape shape) {
    auto roundUp = [](int64_t size, int64_t unit) {
      return (size + unit - 1) / unit * unit;
    };
    bool gpu = isGpu(target);
    paddedKeySize = gpu ? maxGpuStateSize : roundUp(shape.keySize, 16);
    paddedValueSize = roundUp(shape.valueSize, gpu ? 64 : 16);
    square = int64_t{chunkTokens} * chunkTokens / (gpu ? 2 : 1);
    values = chunkTokens * paddedValueSize * shape.elementBytes / 4;
    state = paddedKeySize * paddedValueSize * shape.elementBytes / 4;
    backward = gates + 2 * (square + values + state);
    forward = gpu ? gates + square + values + state : gates + 2 * square;
  }

  int64_t paddedKeySize = 0, paddedValueSize = 0;
  /// Five numbers for each token.
  int64_t gates = int64_t{5} * chunkTokens;
  /// Matrices of tokens by tokens, tokens by values, and keys by values.
  int64_t square = 0, values = 0, state = 0;
  /// The whole record.
  int64_t forward = 0, backward = 0;
};

constexpr int64_t deltaRuleWorkspace(Target target, RecurrentShape shape) {
  return std::max<int64_t>(1, shape.rows * shape.heads *
                                  chunkCount(shape.length) *
                                  DeltaRuleRecord(target, shape).forward);
}

constexpr int64_t deltaRuleGradWorkspace(Target target, RecurrentShape shape) {
  return std::max<int64_t>(1, shape.rows * shape.heads *
                                  chunkCount(shape.length) *
                                  DeltaRuleRecord(target, shape).backward);
}

/// Each chunk's term of the weight's gradient.
constexpr int64_t shortConvGradWorkspace(Target, int64_t rows, int64_t length,
                                         int64_t heads, int64_t size,
                                         int64_t taps) {
  return std::max<int64_t>(1, rows * chunkCount(length) * heads * size * taps);
}

} // namespace sprun

#endif // SPRUN_SCHEMA_RECURRENTLAYOUT_H
