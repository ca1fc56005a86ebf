#include "data/RandomBatch.h"

#include "support/Random.h"

namespace sprun {

Batch makeRandomBatch(const BatchShape &shape, int64_t microBatches,
                      uint64_t seed, RandomLengths lengths) {
  int64_t rows = microBatches * shape.rows;
  auto tokens = std::make_shared<std::vector<int32_t>>(rows * shape.rowLength);
  Random random(seed);
  for (size_t index = 0; int32_t &token : *tokens)
    token = static_cast<int32_t>(random.bits(index++) % shape.vocabulary);

  Batch batch{std::vector<Row>(rows), {tokens}};
  for (int64_t start = 0; start < std::ssize(*tokens);) {
    auto drawn = lengths == RandomLengths::Longest
                     ? shape.rowLength
                     : static_cast<int64_t>(random.fork(0).bits(start) %
                                            shape.rowLength);
    int64_t length = std::min({drawn + 3, shape.positions,
                               shape.rowLength - start % shape.rowLength});
    if (std::optional<Sequence> sequence =
            shape.task.makeExample(std::span(*tokens).subspan(start, length),
                                   random.fork(1).bits(start))) {
      auto fields = std::make_shared<std::vector<int32_t>>(
          makeRandomFields(shape.fields, length, random.fork(2).bits(start)));
      sequence->source.fields = *fields;
      batch.owners.push_back(fields);
      batch.rows[start / shape.rowLength].push_back(*sequence);
    }
    start += length;
  }
  return batch;
}

} // namespace sprun
