// A rank's threads, and the scratch memory that they keep between kernels.

#ifndef SPRUN_BACKEND_CPU_TEAM_H
#define SPRUN_BACKEND_CPU_TEAM_H

#include "backend/cpu/Amx.h"

#include <hwy/aligned_allocator.h>
#include <omp.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace sprun::cpu {

/// Scratch never grows with the sequence: what does is in the arena.
class Team {
public:
  explicit Team(int threads) : threads(threads) {
    omp_set_dynamic(0);
    omp_set_num_threads(threads);
  }

  int size() const { return threads; }

  /// Called before any work is prepared.
  void useAmx() { amxByThread = std::vector<AmxProducts>(threads); }
  bool hasAmx() const { return !amxByThread.empty(); }
  /// Null without AMX.
  AmxProducts *amx(int thread) {
    return hasAmx() ? &amxByThread[thread] : nullptr;
  }

  /// Called as work is prepared, so that running it allocates nothing.
  void reserve(int64_t bytesPerThread) {
    constexpr int64_t page = 4096;
    if (bytesPerThread <= stride)
      return;
    stride = (bytesPerThread + page - 1) / page * page;
    memory.resize(stride * threads);
  }

  /// Each thread's scratch follows that of the thread before it.
  template <typename Element>
  Element *scratch(int thread) {
    return reinterpret_cast<Element *>(memory.data() + thread * stride);
  }

  /// Calls body(begin, end, part) on `size()` equal parts of [0, count). The
  /// parts depend on nothing else, so sums by part repeat to the bit.
  template <typename Body>
  void forEachPart(int64_t count, const Body &body) const {
#pragma omp parallel for schedule(static)
    for (int part = 0; part < threads; ++part)
      body(count * part / threads, count * (part + 1) / threads, part);
  }

  /// Calls body(index) for items of equal cost.
  template <typename Body>
  void forEach(int64_t count, const Body &body) const {
#pragma omp parallel for schedule(static) if (count > 1)
    for (int64_t index = 0; index < count; ++index)
      body(index);
  }

  /// Calls body(index, thread) for items of unequal cost, as threads come free.
  template <typename Body>
  void forEachUneven(int64_t count, const Body &body) const {
#pragma omp parallel for schedule(dynamic)
    for (int64_t index = 0; index < count; ++index)
      body(index, omp_get_thread_num());
  }

private:
  int threads;
  int64_t stride = 0;
  hwy::AlignedVector<std::byte> memory;
  std::vector<AmxProducts> amxByThread;
};

} // namespace sprun::cpu

#endif // SPRUN_BACKEND_CPU_TEAM_H
