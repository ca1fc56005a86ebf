// Gathers sequences with a common start into trees, each laid out depth first.
//
// A branch has its own copy of the last common token, since a column has one
// target. In return it leaves out its last token, which predicts nothing. The
// records "a b c d e" and "a b c x y" take seven columns:
//
//   tokens   a b c d e | c x
//   labels   b c d e   | x y

#ifndef SPRUN_DATA_PREFIXTREES_H
#define SPRUN_DATA_PREFIXTREES_H

#include "data/Packer.h"

namespace sprun {

/// Sets each sequence's `shared`, and returns the indices of each tree's
/// sequences in the order that a row must have them. Every tree fits in a row,
/// and a sequence that shares nothing is a tree of its own.
std::vector<std::vector<size_t>> buildPrefixTrees(std::span<Sequence> sequences,
                                                  const PackingRules &rules);

/// Follows the sequences of a row, and knows the columns of the current one.
class RowCursor {
public:
  /// Call this with each sequence in turn.
  void enter(const Sequence &sequence);

  /// The columns that are the current sequence's own.
  int64_t begin() const { return first; }
  int64_t end() const { return next; }
  /// The column of each of its tokens, shared or not. A branch's last token has
  /// none.
  std::span<const int64_t> columns() const { return path; }

private:
  std::vector<int64_t> path;
  int64_t first = 0, next = 0;
};

} // namespace sprun

#endif // SPRUN_DATA_PREFIXTREES_H
