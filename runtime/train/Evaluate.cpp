#include "train/Evaluate.h"

namespace sprun {

Evaluation evaluate(Engine &engine, WindowSource &source, LengthWarning &length,
                    std::vector<RecordScore> *scores,
                    const std::function<void(int64_t)> &onFinished) {
  Loader loader(source);
  auto take = [&] {
    return deal(loader.next(engine.shape.rows), engine.shape);
  };
  Metrics metrics(engine.plan);
  // A window is known to be finished only a batch after its last rows, so the
  // batch before is kept, with the records that it owns.
  SharedBatch before;
  int64_t finished = 0;
  for (SharedBatch batch = take(), next; batch; batch = next) {
    int64_t window = loader.position().window;
    next = take();
    length.check(loader.counts());
    metrics += engine.forward(batch, next, scores);
    if (std::exchange(finished, window) != window && onFinished)
      onFinished(finished);
    before = batch;
  }
  if (double loss = metrics.loss().mean(); !std::isfinite(loss))
    throw SharedError(failure(
        "the evaluation's loss is {}. Do the weights hold NaN or infinity?",
        loss));
  if (onFinished)
    onFinished(loader.counts().records);
  return {metrics, loader.counts()};
}

} // namespace sprun
