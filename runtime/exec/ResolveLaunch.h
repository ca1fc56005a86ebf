#ifndef SPRUN_EXEC_RESOLVELAUNCH_H
#define SPRUN_EXEC_RESOLVELAUNCH_H

#include "backend/Backend.h"
#include "plan/LaunchArguments.h"

namespace sprun {

/// A checked launch as a backend takes it. `resolve` gives each view's address.
inline KernelCall
resolveLaunch(const Launch &launch,
              const std::function<Tensor(const View &)> &resolve) {
  KernelCall call;
  kernels::forEachKernel<Tensor>([&]<typename Kernel>(const Kernel &) {
    if (launch.kernel == Kernel::name)
      bindArguments(call.emplace<Kernel>(), launch, std::cref(resolve));
  });
  return call;
}

} // namespace sprun

#endif // SPRUN_EXEC_RESOLVELAUNCH_H
