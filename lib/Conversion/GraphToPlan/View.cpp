#include "View.h"

#include "spcc/Dialect/Plan/IR/PlanOps.h"

using namespace mlir;

namespace spcc::lowering {

View View::dense(Value buffer, Type element, ArrayRef<int64_t> shape) {
  return View{buffer, element, {0}, {1}}.unflatten(0, shape);
}

int64_t View::size() const { return ShapedType::getNumElements(shape); }

bool View::isOnHost() const {
  return buffer.getDefiningOp<plan::BufferOp>().getOnHost();
}

bool View::isDense() const {
  int64_t expected = 1;
  for (size_t dim = shape.size(); dim-- > 0; expected *= shape[dim])
    if (shape[dim] != 1 && strides[dim] != expected)
      return false;
  return true;
}

MemRefType View::getLayout() const {
  MemRefLayoutAttrInterface layout;
  if (!isDense())
    layout = StridedLayoutAttr::get(element.getContext(), 0, strides);
  return MemRefType::get(shape, element, layout);
}

View View::slice(size_t dim, int64_t start, int64_t length) const {
  View view = *this;
  view.offset += start * strides[dim];
  view.shape[dim] = length;
  return view;
}

View View::unflatten(size_t dim, ArrayRef<int64_t> extents) const {
  View view = *this;
  view.shape.erase(view.shape.begin() + dim);
  view.strides.erase(view.strides.begin() + dim);
  int64_t stride = strides[dim];
  for (int64_t extent : llvm::reverse(extents)) {
    view.shape.insert(view.shape.begin() + dim, extent);
    view.strides.insert(view.strides.begin() + dim, stride);
    stride *= extent;
  }
  return view;
}

View View::flatten(size_t first, size_t end) const {
  View view = *this;
  view.shape.erase(view.shape.begin() + first, view.shape.begin() + end);
  view.strides.erase(view.strides.begin() + first, view.strides.begin() + end);
  view.shape.insert(
      view.shape.begin() + first,
      ShapedType::getNumElements(ArrayRef(shape).slice(first, end - first)));
  view.strides.insert(view.strides.begin() + first,
                      first < end ? strides[end - 1] : 1);
  return view;
}

View View::moveToFront(size_t dim) const {
  View view = *this;
  for (Shape *list : {&view.shape, &view.strides})
    std::rotate(list->begin(), list->begin() + dim, list->begin() + dim + 1);
  return view;
}

View View::selectByRank(ArrayRef<graph::Axis> axes) const {
  View view = unflatten(0, {});
  view.shiftAxes = graph::Axes(axes);
  view.shift = strides.front();
  return view;
}

bool View::isFollowedBy(const View &next, size_t dim) const {
  return buffer == next.buffer && strides == next.strides &&
         step == next.step && next.offset == offset + shape[dim] * strides[dim];
}

} // namespace spcc::lowering
