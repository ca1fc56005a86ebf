// What a backend's kernels are given.

#ifndef SPRUN_BACKEND_KERNELCALL_H
#define SPRUN_BACKEND_KERNELCALL_H

#include "plan/Plan.h"

#include <map>

namespace sprun {

/// A view, at its address on this rank's device.
struct Tensor {
  std::byte *data = nullptr;
  DType dtype = DType::F32;
  Shape shape, strides;

  /// False for an optional argument that was left out.
  explicit operator bool() const { return data != nullptr; }

  /// The address at these indices of the leading dimensions.
  template <typename Element, typename... Indices>
  Element *at(Indices... indices) const {
    int64_t offset = 0;
    size_t dim = 0;
    ((offset += indices * strides[dim++]), ...);
    return reinterpret_cast<Element *>(data) + offset;
  }
};

/// A launch that fits its signature in plan/KernelSignatures.cpp.
struct KernelCall {
  std::string kernel;
  std::map<std::string, Tensor, std::less<>> tensors;
  std::map<std::string, double, std::less<>> scalars;

  const Tensor &operator[](std::string_view name) const {
    static const Tensor absent;
    auto found = tensors.find(name);
    return found == tensors.end() ? absent : found->second;
  }
  double scalar(std::string_view name) const {
    return scalars.find(name)->second;
  }
};

/// Puts prepared work on its stream, and allocates nothing.
using Task = std::function<void()>;

} // namespace sprun

#endif // SPRUN_BACKEND_KERNELCALL_H
