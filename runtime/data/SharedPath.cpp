#include "data/SharedPath.h"

#include "data/PrefixOrder.h"

namespace sprun {

static bool hasTarget(const Sequence &sequence, int64_t token) {
  return token < std::ssize(sequence.labels) &&
         sequence.labels[token] != ignoredLabel;
}

/// A column has one target, so sharing stops at the first column where two
/// sequences have targets that cannot become one.
int64_t SharedPath::limitByTargets(const Sequence &sequence,
                                   int64_t shared) const {
  for (int64_t token = 0; token < shared; ++token) {
    const Sequence *other = labellers[token];
    if (other && hasTarget(sequence, token) &&
        (!rules.mergesTargets ||
         other->labels[token] != sequence.labels[token] ||
         !canMergeFields(rules.fields, other->sourceOf(token),
                         sequence.sourceOf(token))))
      return token;
  }
  return shared;
}

/// Whether the window hides a shared key from the end of the latest sequence,
/// but not from the start of a branch that follows it in the row.
bool SharedPath::opensGap(int64_t key, int64_t shared, int64_t window) const {
  return key + window < latest->length() && key + window > shared;
}

/// A key's mask has room for one gap among its queries. So a branch starts
/// before any key to which it would give a second.
int64_t SharedPath::limitByWindows(int64_t shared) const {
  for (int64_t key = hasGap.empty() ? -1 : shared - 1; key >= 0; --key)
    for (size_t index = 0; index < hasGap.size(); ++index)
      if (hasGap[index][key] &&
          opensGap(key, shared, rules.attentionWindows[index]))
        shared = key;
  return shared;
}

int64_t SharedPath::branch(const Sequence &sequence) {
  int64_t shared = 0, length = sequence.length();
  if (latest) {
    // The last common token predicts another token in each branch, so each has
    // a copy of it. A duplicate keeps one column, so that a row never has more
    // sequences than slots.
    int64_t common = countCommonTokens(latest->tokens, sequence.tokens);
    shared = std::max<int64_t>(std::min(common, length - 1) - 1, 0);
    shared = limitByWindows(limitByTargets(sequence, shared));
  }
  for (size_t index = 0; index < hasGap.size(); ++index) {
    std::vector<bool> &gaps = hasGap[index];
    gaps.resize(shared);
    for (int64_t key = 0; key < shared; ++key)
      if (opensGap(key, shared, rules.attentionWindows[index]))
        gaps[key] = true;
    gaps.resize(length);
  }
  labellers.resize(shared);
  labellers.resize(length);
  for (int64_t token = 0; token < length; ++token)
    if (!labellers[token] && hasTarget(sequence, token))
      labellers[token] = &sequence;
  latest = &sequence;
  return shared;
}

} // namespace sprun
