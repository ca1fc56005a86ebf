// Decides how much of a common start two sequences can share with no change to
// the result of either.

#ifndef SPRUN_DATA_SHAREDPATH_H
#define SPRUN_DATA_SHAREDPATH_H

#include "data/Packer.h"

namespace sprun {

/// The columns from a tree's root to the end of its latest sequence. What it
/// allows for a whole tree also holds for any subset of the tree's sequences,
/// so the tree may be split afterwards.
class SharedPath {
public:
  explicit SharedPath(const PackingRules &rules)
      : rules(rules), hasGap(rules.attentionWindows.size()) {}

  /// Makes `sequence` the latest, and returns how many of its tokens may stay
  /// in the path's columns. The sequence must outlive this.
  int64_t branch(const Sequence &sequence);

private:
  int64_t limitByTargets(const Sequence &sequence, int64_t shared) const;
  int64_t limitByWindows(int64_t shared) const;
  bool opensGap(int64_t key, int64_t shared, int64_t window) const;

  const PackingRules &rules;
  const Sequence *latest = nullptr;
  /// For each column, the first sequence that has a target there, or null.
  std::vector<const Sequence *> labellers;
  /// For each sliding window, the keys whose queries are two intervals already.
  std::vector<std::vector<bool>> hasGap;
};

} // namespace sprun

#endif // SPRUN_DATA_SHAREDPATH_H
