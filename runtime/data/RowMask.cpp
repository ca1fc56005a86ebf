#include "data/RowMask.h"

#include "plan/TrainingContract.h"

namespace sprun {
namespace {

class RowMask {
public:
  /// Starts as padding: keys that every query is masked from.
  explicit RowMask(std::span<int32_t> planes)
      : planes(planes), length(std::ssize(planes) / maskPlanes) {
    fill(Causal, 0, length, 1);
    fill(FirstStart, 0, length, 0);
    for (MaskPlane plane : {FirstEnd, SecondStart, SecondEnd})
      fill(plane, 0, length, length);
  }

  /// Causal keys, which the queries up to `end` see.
  void addCausal(int64_t column, int64_t count, int64_t end) {
    fill(FirstStart, column, count, end);
  }

  void addGroup(const Sequence &group, int64_t shared, int64_t column) {
    int64_t end = column + shared;
    for (const Answer &answer : group.answers) {
      addCausal(end, answer.length(), end + answer.length());
      end += answer.length();
    }
    addCausal(column, shared, end);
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
        set(key, {0, mask.width ? bound(0) : end, length, 0,
                  mask.width ? bound(1) : start});
      else if (mask.width == 2)
        set(key, {1, end, length, bound(0), bound(1)});
      else
        addCausal(key, 1, bound(0));
    }
  }

private:
  void fill(MaskPlane plane, int64_t column, int64_t count, int64_t value) {
    std::ranges::fill(planes.subspan(plane * length + column, count), value);
  }

  void set(int64_t key, const std::array<int64_t, maskPlanes> &bounds) {
    for (int64_t plane = 0; plane < maskPlanes; ++plane)
      planes[plane * length + key] = static_cast<int32_t>(bounds[plane]);
  }

  std::span<int32_t> planes;
  int64_t length;
};

} // namespace

void fillRowMask(const Row &row, Objective objective,
                 std::span<int32_t> planes) {
  RowMask mask(planes);
  int64_t column = 0;
  for (const Sequence &sequence : row) {
    if (sequence.mask.width > 0 || !sequence.mask.isCausal)
      mask.addOwnMask(sequence, column);
    else
      mask.addGroup(sequence, sharedLength(sequence, objective), column);
    column += sequence.length();
  }
}

} // namespace sprun
