// Packs either factor of a product into panels, whichever way round it lies.
//
// A factor has lines: the rows of the left one, or the columns of the right. A
// panel has a few vectors' worth of lines, with a row for each word of depth.

#if defined(SPRUN_BACKEND_CPU_PANELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPRUN_BACKEND_CPU_PANELS_INL_H
#undef SPRUN_BACKEND_CPU_PANELS_INL_H
#else
#define SPRUN_BACKEND_CPU_PANELS_INL_H
#endif

#include "backend/cpu/Matrix-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {

/// One of the two strides is 1.
template <typename T>
struct Lines {
  const T *data;
  int64_t count, depth, lineStride, depthStride;

  /// At most so many lines and so much depth.
  HWY_INLINE Lines part(int64_t line, int64_t lines, int64_t first,
                        int64_t length) const {
    return {data + line * lineStride + first * depthStride,
            std::min(lines, count - line), std::min(length, depth - first),
            lineStride, depthStride};
  }
  HWY_INLINE int64_t words() const {
    return hwy::DivCeil(depth, perWord<Operand<T>>);
  }
};

/// A vector of one line's words, from element `first` on.
template <typename T>
HWY_INLINE Vec loadAlongLine(const T *line, int64_t first, int64_t depth) {
  if constexpr (perWord<Operand<T>> == 1) {
    return load(line, {first, depth});
  } else {
    constexpr hn::Repartition<uint16_t, F32Tag> halves;
    const auto *from = reinterpret_cast<const uint16_t *>(line) + first;
    return hn::BitCast(f32s, depth - first >= 2 * laneCount
                                 ? hn::LoadU(halves, from)
                                 : hn::LoadN(halves, from, depth - first));
  }
}

/// One word of each of a vector of lines.
template <typename T>
HWY_INLINE Vec loadAcrossLines(const Lines<T> &from, int64_t word, Lanes at) {
  int64_t first = word * perWord<Operand<T>>;
  const T *row = from.data + first * from.depthStride;
  if constexpr (perWord<Operand<T>> == 1) {
    return load(row, at);
  } else {
    constexpr hn::RebindToUnsigned<F32Tag> bits;
    Vec low =
        hn::BitCast(f32s, hn::ShiftRight<16>(hn::BitCast(bits, load(row, at))));
    return first + 1 < from.depth
               ? hn::Or(low, load(row + from.depthStride, at))
               : low;
  }
}

HWY_INLINE void transposeSquare(Vec (&rows)[laneCount]) {
  HWY_UNROLL(4) for (int64_t round = 1; round < laneCount; round *= 2) {
    Vec mixed[laneCount];
    HWY_UNROLL(8) for (int64_t row = 0; row < laneCount / 2; ++row) {
      Vec upper = rows[row], lower = rows[row + laneCount / 2];
      mixed[2 * row] = hn::InterleaveWholeLower(f32s, upper, lower);
      mixed[2 * row + 1] = hn::InterleaveWholeUpper(f32s, upper, lower);
    }
    HWY_UNROLL(16) for (int64_t row = 0; row < laneCount; ++row) {
      rows[row] = mixed[row];
    }
  }
}

HWY_INLINE constexpr int64_t roundUp(int64_t count, int64_t unit) {
  return (count + unit - 1) / unit * unit;
}

/// The words that a panel takes for each line: whole squares, and one more
/// row, so that panels start in different sets of the cache.
HWY_INLINE constexpr int64_t panelLength(int64_t words) {
  return roundUp(words, laneCount) + 1;
}

/// Fills whole vectors, so there may be copies or zeros past the last line. A
/// panel has `length` rows.
template <int64_t Width, typename T>
HWY_NOINLINE void packLines(Lines<T> from, float *panels, int64_t length) {
  int64_t words = from.words();
  auto placeOf = [&](int64_t line) {
    return panels + line / Width * Width * length + line % Width;
  };
  if (from.depthStride != 1) {
    for (int64_t word = 0; word < words; ++word)
      for (int64_t first = 0; first < from.count; first += Width)
        for (Lanes at : Lanes{first, std::min(first + Width, from.count)})
          hn::Store(loadAcrossLines(from, word, at), f32s,
                    panels + first * length + word * Width + at.start - first);
    return;
  }
  for (Lanes at : over(from.count)) {
    float *to = placeOf(at.start);
    for (int64_t word = 0; word < words; word += laneCount) {
      Vec square[laneCount];
      HWY_UNROLL(16) for (int64_t row = 0; row < laneCount; ++row) {
        int64_t line = std::min(at.start + row, from.count - 1);
        square[row] = loadAlongLine(from.data + line * from.lineStride,
                                    word * perWord<Operand<T>>, from.depth);
      }
      transposeSquare(square);
      HWY_UNROLL(16) for (int64_t row = 0; row < laneCount; ++row) {
        hn::Store(square[row], f32s, to + (word + row) * Width);
      }
    }
  }
}

/// Copies the lines as rows of whole vectors, with zeros past the depth.
template <typename T>
HWY_NOINLINE void copyLines(Lines<T> from, Matrix<Operand<T>> to) {
  constexpr int64_t unit = perWord<Operand<T>>;
  Matrix<float> rows{reinterpret_cast<float *>(to.data), to.stride / unit};
  int64_t words = from.words();
  if (from.depthStride == 1) {
    for (int64_t line = 0; line < from.count; ++line)
      for (int64_t word = 0; word < words; word += laneCount)
        hn::StoreU(loadAlongLine(from.data + line * from.lineStride,
                                 word * unit, from.depth),
                   f32s, rows[line] + word);
    return;
  }
  for (int64_t word = 0; word < words; word += laneCount) {
    for (Lanes at : over(from.count)) {
      Vec square[laneCount];
      HWY_UNROLL(16) for (int64_t row = 0; row < laneCount; ++row) {
        square[row] = word + row < words ? loadAcrossLines(from, word + row, at)
                                         : splat(0);
      }
      transposeSquare(square);
      HWY_UNROLL(16) for (int64_t row = 0; row < laneCount; ++row) {
        if (at.start + row < from.count)
          hn::StoreU(square[row], f32s, rows[at.start + row] + word);
      }
    }
  }
}

/// Fetches a factor into the cache a little at a time, during other work.
class Lookahead {
public:
  Lookahead() = default;

  template <typename T>
  explicit Lookahead(const Lines<T> &lines)
      : run(reinterpret_cast<const char *>(lines.data)) {
    bool isAlong = lines.depthStride == 1;
    runs = isAlong ? lines.count : lines.depth;
    runBytes = (isAlong ? lines.depth : lines.count) * int64_t{sizeof(T)};
    stride =
        (isAlong ? lines.lineStride : lines.depthStride) * int64_t{sizeof(T)};
  }

  HWY_INLINE bool isDone() const { return runs <= 0; }
  HWY_INLINE int64_t cacheLines() const {
    return runs * hwy::DivCeil(runBytes, 64);
  }

  /// Makes only one call in `calls` fetch anything.
  void slowDown(int64_t calls) { period = calls; }

  HWY_INLINE void fetchNext() {
    if (isDone() || --wait > 0)
      return;
    wait = period;
    __builtin_prefetch(run + at, /*rw=*/0, /*locality=*/2);
    at += 64;
    if (at >= runBytes) {
      at = 0;
      run += stride;
      --runs;
    }
  }

private:
  const char *run = nullptr;
  int64_t runs = 0, runBytes = 0, stride = 0, at = 0;
  int64_t period = 1, wait = 0;
};

} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif // SPRUN_BACKEND_CPU_PANELS_INL_H
