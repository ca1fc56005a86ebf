#include "data/RowMask.h"

#include "data/PrefixTrees.h"
#include "schema/Contract.h"

namespace sprun {
namespace {

class RowMask {
public:
  /// Starts as padding: keys that every query is masked from.
  RowMask(std::span<int32_t> planes, int64_t window)
      : planes(planes), length(std::ssize(planes) / maskPlanes),
        window(window > 0 ? window : length) {
    fill(Causal, 0, length, 1);
    fill(FirstStart, 0, length, 0);
    for (MaskPlane plane : {FirstEnd, SecondStart, SecondEnd})
      fill(plane, 0, length, length);
  }

  /// Causal keys, which the queries up to `end` see.
  void addCausal(int64_t column, int64_t count, int64_t end) {
    for (int64_t key = column; key < column + count; ++key)
      at(FirstStart, key) = static_cast<int32_t>(std::min(end, key + window));
  }

  /// Returns the column after the last answer.
  int64_t addGroup(int64_t shared, std::span<const Answer> answers,
                   int64_t column) {
    int64_t end = column + shared;
    for (const Answer &answer : answers) {
      addCausal(end, answer.length(), end + answer.length());
      end += answer.length();
    }
    addCausal(column, shared, end);
    if (answers.size() > 1 && window < end - column)
      for (int64_t back = 1; back <= std::min(shared, window - 1); ++back)
        reachIntoAnswers(column + shared - back, window - back, answers,
                         column + shared);
    return end;
  }

  /// A branch of a tree, which also sees its `shared` first keys.
  void addBranch(int64_t shared, const RowCursor &cursor) {
    int64_t begin = cursor.begin(), end = cursor.end();
    addCausal(begin, end - begin, end);
    for (int64_t back = 1; back <= std::min(shared, window - 1); ++back) {
      int64_t key = cursor.columns()[shared - back];
      // The window has hidden the key from the end of an earlier branch.
      // SharedPath lets that happen to a key at most once.
      if (at(FirstStart, key) < begin) {
        at(SecondStart, key) = at(FirstStart, key);
        at(SecondEnd, key) = static_cast<int32_t>(begin);
      }
      at(FirstStart, key) =
          static_cast<int32_t>(std::min(end, begin + window - back));
    }
  }

  void addOwnMask(const Sequence &sequence, int64_t start) {
    const RecordMask &mask = sequence.mask;
    int64_t end = start + sequence.length();
    for (int64_t key = start; key < end; ++key) {
      // The record may have been cut, and the bounds count from its start.
      auto bound = [&](int64_t index) {
        int64_t token = key - start + sequence.start;
        return std::clamp(start - sequence.start +
                              mask.bounds[token * mask.width + index],
                          start, end);
      };
      if (mask.width == 4)
        set(key, {0, bound(0), bound(1), bound(2), bound(3)});
      else if (!mask.isCausal)
        set(key,
            {0, std::min(key + window, mask.width ? bound(0) : end), length, 0,
             std::max(key - window + 1, mask.width ? bound(1) : start)});
      else if (mask.width == 2)
        set(key, {1, std::min(key + window, end), length, bound(0), bound(1)});
      else
        addCausal(key, 1, bound(0));
    }
  }

private:
  /// A window counts positions, so a key near the prompt's end is seen by the
  /// first `reach` tokens of each answer. The packer has made sure that at most
  /// one answer before the last is longer.
  void reachIntoAnswers(int64_t key, int64_t reach,
                        std::span<const Answer> answers, int64_t start) {
    for (const Answer &answer : answers.first(answers.size() - 1)) {
      if (reach < answer.length()) {
        at(SecondStart, key) = static_cast<int32_t>(start + reach);
        at(SecondEnd, key) = static_cast<int32_t>(start + answer.length());
      }
      start += answer.length();
    }
    at(FirstStart, key) =
        static_cast<int32_t>(start + std::min(reach, answers.back().length()));
  }

  int32_t &at(MaskPlane plane, int64_t key) {
    return planes[plane * length + key];
  }

  void fill(MaskPlane plane, int64_t column, int64_t count, int64_t value) {
    std::ranges::fill(planes.subspan(plane * length + column, count), value);
  }

  void set(int64_t key, const std::array<int64_t, maskPlanes> &bounds) {
    for (int64_t plane = 0; plane < maskPlanes; ++plane)
      planes[plane * length + key] = static_cast<int32_t>(bounds[plane]);
  }

  std::span<int32_t> planes;
  int64_t length, window;
};

} // namespace

void fillRowMask(const Row &row, const TrainingTask &task, int64_t window,
                 std::span<int32_t> planes) {
  RowMask mask(planes, window);
  RowCursor cursor;
  for (const Sequence &sequence : row) {
    cursor.enter(sequence);
    int64_t column = cursor.begin();
    if (sequence.shared > 0)
      mask.addBranch(sequence.shared, cursor);
    else if (sequence.mask.width > 0 || !sequence.mask.isCausal)
      mask.addOwnMask(sequence, column);
    else
      sequence.forEachCopy(
          [&, next = column](std::span<const Answer> answers) mutable {
            next = mask.addGroup(task.sharedLength(sequence), answers, next);
          });
  }
}

int64_t countVisiblePairs(std::span<const int32_t> planes) {
  int64_t length = std::ssize(planes) / maskPlanes, pairs = 0;
  for (int64_t key = 0; key < length; ++key) {
    auto at = [&](MaskPlane plane) -> int64_t {
      return planes[plane * length + key];
    };
    int64_t first = at(Causal) ? key : 0;
    auto hidden = [&](int64_t start, int64_t end) {
      return std::max<int64_t>(0,
                               std::min(end, length) - std::max(start, first));
    };
    pairs += length - first - hidden(at(FirstStart), at(FirstEnd)) -
             hidden(at(SecondStart), at(SecondEnd)) +
             hidden(std::max(at(FirstStart), at(SecondStart)),
                    std::min(at(FirstEnd), at(SecondEnd)));
  }
  return pairs;
}

} // namespace sprun
