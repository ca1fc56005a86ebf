// Bin packing by best fit, largest first.

#ifndef SPRUN_DATA_BESTFIT_H
#define SPRUN_DATA_BESTFIT_H

#include <cstdint>
#include <span>
#include <vector>

namespace sprun {

/// Returns the indices of the items in each bin. Items of one size are taken in
/// their order, and none may be larger than `capacity`.
std::vector<std::vector<size_t>> packByBestFit(std::span<const int64_t> sizes,
                                               int64_t capacity);

} // namespace sprun

#endif // SPRUN_DATA_BESTFIT_H
