#include "model/LowRankTerm.h"

namespace sprun {

LowRankTerm::LowRankTerm(const Parameter &weight, const Adapter &adapter,
                         std::vector<float> down, std::vector<float> up,
                         double scale)
    : down(std::move(down)), up(std::move(up)),
      scale(static_cast<float>(scale)),
      in(adapter.down.front()->checkpoint_shape[1]),
      out(adapter.up.front()->checkpoint_shape[0]),
      rank(adapter.down.front()->checkpoint_shape[0]) {
  if (!weight.experts)
    return;
  experts = weight.checkpoint_shape[0];
  rank /= experts;
  if (weight.experts->is_interleaved)
    interleaved = weight.experts->parts;
}

void LowRankTerm::addTo(int64_t start, std::span<float> values) const {
  while (!values.empty()) {
    std::span run = values.first(std::min(std::ssize(values), in - start % in));
    int64_t expert = start / in / out, own = start / in % out;
    int64_t partRows = out / interleaved;
    int64_t stored = own % partRows * interleaved + own / partRows;
    for (int64_t middle = 0; middle < rank; ++middle) {
      float factor = scale * up[(stored * rank + middle) * experts + expert];
      const float *row = &down[(expert * rank + middle) * in + start % in];
      for (float &value : run)
        value += factor * *row++;
    }
    values = values.subspan(run.size());
    start += std::ssize(run);
  }
}

} // namespace sprun
