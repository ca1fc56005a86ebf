// What sprun asks of NCCL, given the user's and the site's own settings.

#ifndef SPRUN_BACKEND_CUDA_NCCLSETTINGS_H
#define SPRUN_BACKEND_CUDA_NCCLSETTINGS_H

#include <cstdint>
#include <optional>
#include <string>

namespace sprun::cuda {

/// Looks where NCCL does, and in its order.
std::optional<std::string> findNcclText(const std::string &name);
/// Like NCCL, it ignores a value that is no number.
std::optional<int64_t> findNcclSetting(const std::string &name);

struct NcclSettings {
  /// The most that a communicator may have, each on a multiprocessor: those of
  /// the reserve, unless a setting asks for more.
  int channels = 0;
  /// Whether NCCL starts the collectives of all communicators in the order of
  /// the calls. Only then does it promise that two at once cannot deadlock.
  bool ordersLaunches = false;
};

/// Makes NCCL connect as a communicator is made and order its launches, and
/// refuses settings under which it would wait with no deadline.
NcclSettings configureNccl();

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_NCCLSETTINGS_H
