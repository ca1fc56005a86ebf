// Sorts sequences so that those with a common start are neighbours.

#ifndef SPRUN_DATA_PREFIXORDER_H
#define SPRUN_DATA_PREFIXORDER_H

#include <cstdint>
#include <span>
#include <vector>

namespace sprun {

using TokenSpan = std::span<const int32_t>;

int64_t countCommonTokens(TokenSpan one, TokenSpan other);

/// Returns the lists' indices in lexicographic order, with equal lists in their
/// given order. It reads each token once, so the time is linear in the tokens.
std::vector<size_t> sortByPrefix(std::span<const TokenSpan> lists);

} // namespace sprun

#endif // SPRUN_DATA_PREFIXORDER_H
