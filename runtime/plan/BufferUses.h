// Which of a program's instructions touch a view's bytes.

#ifndef SPRUN_PLAN_BUFFERUSES_H
#define SPRUN_PLAN_BUFFERUSES_H

#include "plan/Plan.h"

#include <unordered_map>

namespace sprun {

/// From a view's first byte to past its last, with the gaps and on one rank.
inline int64_t spanBytes(const View &view) {
  int64_t elements = 1;
  for (size_t dim = 0; dim < view.shape.size(); ++dim)
    elements += (view.shape[dim] - 1) * view.strides[dim];
  return elements * sizeOf(view.dtype);
}

/// It tells buffers apart by their numbers, so they need no places in an arena.
class BufferUses {
public:
  struct Use {
    /// An output is read after the last instruction.
    size_t instruction;
    bool isWrite;
    const View *view;
  };

  explicit BufferUses(const Program &program);

  /// In order, those from instruction `first` up to `end` that may overlap the
  /// view.
  std::vector<Use> find(const View &view, size_t first,
                        size_t end = SIZE_MAX) const;

private:
  std::unordered_map<uint32_t, std::vector<Use>> uses;
};

} // namespace sprun

#endif // SPRUN_PLAN_BUFFERUSES_H
