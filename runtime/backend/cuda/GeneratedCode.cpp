#include "backend/cuda/GeneratedCode.h"

namespace sprun::cuda {

constexpr const char *loadingCode = "loading the plan's generated kernels";

GeneratedCode::GeneratedCode(const Plan &plan)
    : plan(plan),
      ptx(plan.code.front().bytes.begin(), plan.code.front().bytes.end()) {
  cudaLibrary_t loaded = nullptr;
  check(cudaLibraryLoadData(&loaded, ptx.c_str(), nullptr, nullptr, 0, nullptr,
                            nullptr, 0),
        loadingCode);
  library.reset(loaded);
}

void GeneratedCode::add(const kernels::Generated<Tensor> &call,
                        Launcher &launcher) const {
  cudaKernel_t entry = nullptr;
  check(cudaLibraryGetKernel(&entry, library.get(),
                             kernels::getEntryName(call.number).c_str()),
        loadingCode);
  const schema::KernelT &kernel = plan.kernels[call.number];
  std::vector<std::byte *> addresses = listAddresses(call);
  launcher.addErased(entry, {kernel.tasks, kernel.threads},
                     std::as_bytes(std::span(addresses)));
}

} // namespace sprun::cuda
