// An operand of a kernel or of a collective, and the work prepared from them.

#ifndef SPRUN_BACKEND_TENSOR_H
#define SPRUN_BACKEND_TENSOR_H

#include "plan/Plan.h"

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

  Tensor slice(size_t dim, int64_t start, int64_t length) const {
    Tensor part = *this;
    part.data += start * strides[dim] * sizeOf(dtype);
    part.shape[dim] = length;
    return part;
  }
};

/// Queues prepared work on its stream, and allocates nothing.
using Task = std::function<void()>;

} // namespace sprun

#endif // SPRUN_BACKEND_TENSOR_H
