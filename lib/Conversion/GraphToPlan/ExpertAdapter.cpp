#include "ExpertAdapter.h"

using namespace mlir;

namespace spcc::lowering {

ExpertAdapter::ExpertAdapter(Lowering &l, Value down, Value up,
                             StringRef upDims, double scale)
    : down(l.view(down)), l(l), upDims(upDims), scale(scale) {
  View stored = reorder(l.view(up));
  View copy = l.temporary(stored.element, stored.shape);
  l.copy(stored, copy);
  this->up = copy.flatten(2, copy.shape.size());
  applyScale(this->up);
}

View ExpertAdapter::reorder(const View &stored) const {
  View ordered = stored;
  ordered.shape.clear();
  ordered.strides.clear();
  for (char letter : StringRef("eRPmH"))
    if (size_t dim = upDims.find(letter); dim != StringRef::npos) {
      ordered.shape.push_back(stored.shape[dim]);
      ordered.strides.push_back(stored.strides[dim]);
    }
  return ordered;
}

void ExpertAdapter::applyScale(const View &view) {
  if (scale != 1)
    l.scale(view, view, scale);
}

void ExpertAdapter::beginGradients(Value downResult, Value upResult) {
  downGrad = l.accumulatorIfUsed(downResult);
  if (upResult.use_empty())
    return;
  this->upResult = upResult;
  upGrad = l.temporary(l.f32(), up.shape);
  l.zero(upGrad);
}

void ExpertAdapter::finishGradients() {
  if (!upGrad)
    return;
  applyScale(upGrad);
  View sum = l.accumulator(upResult);
  View term = l.temporary(l.f32(), sum.shape), ordered = reorder(term);
  l.copy(upGrad.unflatten(2, ArrayRef(ordered.shape).drop_front(2)), ordered);
  l.addTo(sum, term);
}

} // namespace spcc::lowering
