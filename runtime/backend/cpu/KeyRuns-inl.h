// How attention blocks its work: a group of tiles of queries meets one run of
// tiles of keys after another. The run is copied once into a thread's scratch,
// where all the group's products find it in the cache.

#if defined(SPRUN_BACKEND_CPU_KEYRUNS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPRUN_BACKEND_CPU_KEYRUNS_INL_H
#undef SPRUN_BACKEND_CPU_KEYRUNS_INL_H
#else
#define SPRUN_BACKEND_CPU_KEYRUNS_INL_H
#endif

#include "backend/cpu/Attention-inl.h"

#include <array>

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {

/// Hands out a thread's scratch in pieces. With no memory, it only counts.
class Carver {
public:
  explicit Carver(std::byte *memory = nullptr) : memory(memory) {}

  template <typename T>
  T *take(int64_t count) {
    int64_t start = used;
    used += roundUp(count * int64_t{sizeof(T)}, 64);
    return memory ? reinterpret_cast<T *>(memory + start) : nullptr;
  }

  /// A left operand.
  template <typename T>
  Matrix<T> take(int64_t rows, int64_t depth) {
    return {take<T>(rows * leftStride<T>(depth)), leftStride<T>(depth)};
  }

  int64_t bytes() const { return used; }

private:
  std::byte *memory;
  int64_t used = 0;
};

constexpr int64_t maxGroupTiles = 4;

/// The tiles in a group of queries, and in a run of keys.
struct AttentionBlocking {
  /// A call of oneDNN costs as much as a small product on AMX, so runs are as
  /// long there as the L2 cache allows. Otherwise scores stay in L1.
  template <typename T>
  static AttentionBlocking choose(const Attention<T> &op, const Team &team) {
    int64_t longest = std::clamp<int64_t>(1024 / op.size.headSize, 2, 8);
    return {maxGroupTiles, usesAmx<T>(team) ? longest : 2};
  }

  int64_t groupTiles, runTiles;
};

/// Consecutive tiles of the queries of one head.
struct QueryGroup {
  QueryTile operator[](int64_t member) const {
    return {first.row, first.head, first.index + member};
  }

  QueryTile first;
  int64_t size;
};

/// What each member of a group sees of a run, and what they see together.
struct KeyRun {
  std::array<TileRange, maxGroupTiles> seen;
  TileRange all;
};

/// Runs start at multiples of their length, and are dealt in turn into `hands`.
/// Calls body(run) for those in hand `hand` of which the group sees anything.
template <typename T, typename Body>
void forEachKeyRun(const Attention<T> &op, QueryGroup group, int64_t runTiles,
                   int64_t hand, int64_t hands, const Body &body) {
  TileRange keys;
  for (int64_t member = 0; member < group.size; ++member)
    keys.include(op.keyTiles(group[member]));
  int64_t index = keys.first / runTiles;
  index += (hand + hands - index % hands) % hands;
  for (; index * runTiles < keys.end; index += hands) {
    KeyRun run;
    for (int64_t member = 0; member < group.size; ++member) {
      run.seen[member] =
          op.trim({index * runTiles, (index + 1) * runTiles}, group[member]);
      run.all.include(run.seen[member]);
    }
    if (run.all)
      body(run);
  }
}

/// Copies the K or V that `at` reads, with zeros for the keys past the row.
template <typename T>
void copyKeys(const Attention<T> &op, const Tensor &tensor, QueryTile at,
              TileRange keys, Matrix<Operand<T>> to) {
  Matrix<T> from = op.tileOf(tensor, at.row, op.kvHeadOf(at.head), keys.first);
  int64_t count = std::min(keys.tokens(), op.size.length - keys.first * tile);
  copyLines(Lines<T>{from.data, count, tensor.shape[3], from.stride, 1}, to);
  std::memset(to[count], 0,
              (keys.tokens() - count) * to.stride * sizeof(Operand<T>));
}

/// The same for the transposed tiles in the workspace, which have `width` rows.
template <typename T>
void copyTransposedKeys(const Attention<T> &op, int64_t width, QueryTile at,
                        TileRange keys, Matrix<Operand<T>> to) {
  for (int64_t index = keys.first; index < keys.end; ++index) {
    Matrix<T> from = op.transposed(at.row, op.kvHeadOf(at.head), index);
    copyLines(Lines<T>{from.data, width, tile, from.stride, 1},
              to.from(0, (index - keys.first) * tile));
  }
}

/// Reserves the scratch for a `Pass` that takes its memory as it is built.
template <typename Pass, typename Op>
void reserveForPass(const Op &op, Team &team) {
  Carver counter;
  [[maybe_unused]] Pass pass(op, AttentionBlocking::choose(op, team), counter,
                             /*amx=*/nullptr);
  team.reserve(counter.bytes());
}

} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif // SPRUN_BACKEND_CPU_KEYRUNS_INL_H
