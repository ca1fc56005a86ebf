// What sprun asks of NCCL, given the user's and the site's own settings.

#ifndef SPRUN_BACKEND_CUDA_NCCLSETTINGS_H
#define SPRUN_BACKEND_CUDA_NCCLSETTINGS_H

namespace sprun::cuda {

/// Makes NCCL connect as a communicator is made, and refuses settings under
/// which it would wait with no deadline. Returns the most channels that a
/// communicator may have: those of the reserve, unless a setting asks for more.
int configureNccl();

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_NCCLSETTINGS_H
