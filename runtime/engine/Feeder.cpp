#include "engine/Feeder.h"

namespace sprun {

void Feeder::startBuilding(const WeightedBatch &source, size_t index) {
  // There is one buffer, and a batch that was expected in vain may be in it.
  if (building.valid())
    building.wait();
  building = std::async(std::launch::async, [this, source, index] {
    BatchFill fill =
        builder.build(source.batch->microBatches[index], source.weight);
    return Built{fill, counter.count(builder, fill), builder.targetRuns()};
  });
}

double Feeder::run(const WeightedBatch &now, const WeightedBatch &next,
                   MicroBatchPlace place, const AfterEach &afterEach) {
  if (std::exchange(expected, {}) != now || (!sent && !building.valid())) {
    sent.reset();
    startBuilding(now, 0);
  }
  const std::vector<MicroBatch> &microBatches = now.batch->microBatches;
  double operations = 0;
  for (size_t index = 0; index < microBatches.size(); ++index) {
    if (!sent) {
      sent = building.get();
      executor.write(builder.destination(), builder.bytes());
    }
    Built built = *std::exchange(sent, std::nullopt);
    bool isLast = index + 1 == microBatches.size();
    if (!isLast)
      startBuilding(now, index + 1);
    else if (next.batch)
      startBuilding(expected = next, 0);
    executor.run(program, built.fill,
                 {place.isFirst && index == 0, place.isLast && isLast}, pause);
    operations += built.operations;
    if (afterEach)
      afterEach(microBatches[index], built.targets);
  }
  executor.releaseBatch();
  return operations;
}

void Feeder::sendAhead() {
  if (!expected.batch || !building.valid())
    return;
  sent = building.get();
  executor.writeBatch(builder.destination(), builder.bytes());
}

} // namespace sprun
