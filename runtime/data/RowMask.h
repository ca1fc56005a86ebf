// Where a row's tokens lie, and the mask that keeps its documents apart.

#ifndef SPRUN_DATA_ROWMASK_H
#define SPRUN_DATA_ROWMASK_H

#include "data/Packer.h"

namespace sprun {

/// A prompt and its answers in a row. In DPO, every answer's first token is
/// predicted from the prompt's last. So each answer starts with a copy of that,
/// and leaves out its own last token, which predicts nothing: every column then
/// has one label at most.
inline int64_t sharedLength(const Sequence &sequence, Objective objective) {
  return std::ssize(sequence.tokens) - (objective == Objective::Dpo);
}

/// Fills the five planes of a row's mask. Tokens that are `window` positions
/// apart do not see each other, unless that is 0.
void fillRowMask(const Row &row, Objective objective, int64_t window,
                 std::span<int32_t> planes);

/// How many queries and keys see each other under a row's mask.
int64_t countVisiblePairs(std::span<const int32_t> planes);

} // namespace sprun

#endif // SPRUN_DATA_ROWMASK_H
