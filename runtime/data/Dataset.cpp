#include "data/Dataset.h"

#include "support/Error.h"
#include "support/Text.h"

#include <algorithm>

namespace sprun {

void Dataset::add(const Record &record) {
  tokens.insert(tokens.end(), record.tokens.begin(), record.tokens.end());
  labels.insert(labels.end(), record.labels.begin(), record.labels.end());
  tokenStarts.push_back(tokens.size());
  labelStarts.push_back(labels.size());
  lines.push_back(record.line);
}

Record Dataset::operator[](int64_t index) const {
  auto slice = [&](const std::vector<int32_t> &all,
                   const std::vector<size_t> &starts) {
    return std::span(all).subspan(starts[index],
                                  starts[index + 1] - starts[index]);
  };
  return {slice(tokens, tokenStarts), slice(labels, labelStarts), lines[index]};
}

std::span<const int32_t> nextLabels(const Record &record,
                                    const Sequence &sequence) {
  return (record.labels.empty() ? record.tokens : record.labels)
      .subspan(sequence.start + 1, sequence.length - 1);
}

Sequences cutToRows(const Dataset &dataset, int64_t rowLength,
                    LongRecords policy) {
  Sequences result;
  for (int64_t index = 0; index < dataset.size(); ++index) {
    Record record = dataset[index];
    int64_t kept = std::ssize(record.tokens);
    if (kept > rowLength) {
      if (policy == LongRecords::Refuse)
        throw badInput("{}:{}: has {}, and a row has {}. Compile with a larger "
                       "--seq-len, or give --long-records split or truncate.",
                       dataset.name(), record.line, formatCount(kept, "token"),
                       formatCount(rowLength));
      if (policy == LongRecords::Split ||
          (policy == LongRecords::Auto && record.labels.empty())) {
        ++result.splitRecords;
      } else {
        ++result.truncatedRecords;
        result.droppedTokens += kept - rowLength;
        kept = rowLength;
      }
    }
    for (int64_t start = 0; start < kept; start += rowLength) {
      Sequence sequence{index, start, std::min(rowLength, kept - start)};
      sequence.targets =
          std::ranges::count_if(nextLabels(record, sequence),
                                [](int32_t label) { return label >= 0; });
      result.all.push_back(sequence);
    }
  }
  return result;
}

} // namespace sprun
