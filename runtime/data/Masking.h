// BERT's masking, for the records of the task mlm that bring no labels.

#ifndef SPRUN_DATA_MASKING_H
#define SPRUN_DATA_MASKING_H

#include <cstdint>
#include <memory>
#include <optional>
#include <set>

namespace sprun {

struct Sequence;

struct Masking {
  /// Picks 15% of the tokens to predict. Of those, 80% become the mask token
  /// and 10% a random one. The sequence then points into what is returned.
  std::shared_ptr<const void> apply(Sequence &sequence) const;

  std::optional<int32_t> token;
  /// These are never picked.
  std::set<int32_t> specialTokens;
  int64_t vocabulary = 1;
};

} // namespace sprun

#endif // SPRUN_DATA_MASKING_H
