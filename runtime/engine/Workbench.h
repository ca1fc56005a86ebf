// Runs a launch's candidates apart from their plan, on operands of their own.
// In the arena, a fused kernel's result may lie on its input, and no algorithm
// could have a larger workspace.

#ifndef SPRUN_ENGINE_WORKBENCH_H
#define SPRUN_ENGINE_WORKBENCH_H

#include "backend/Backend.h"
#include "plan/Fusions.h"

#include <map>

namespace sprun {

/// A launch with candidates, and where the operands of all those lie.
struct Specimen {
  /// No kernel can tell larger alignments apart.
  static constexpr int64_t alignment = 256;

  Specimen(Launch given, Target target);

  /// Its workspace suits every algorithm.
  Launch launch;
  /// Only for a fused launch.
  std::optional<UnfusedLaunches> unfused;
  /// The contents of operands that cannot be random, such as a mask, by name.
  std::map<std::string, std::vector<std::byte>> contents;
  /// By buffer, what is added to its views' offsets.
  std::map<uint32_t, int64_t> moves;
  int64_t bytes = 0;
};

class Workbench {
public:
  /// Takes as much of `bytes` as the device has free.
  Workbench(const BackendOptions &options, int64_t bytes);

  bool holds(const Specimen &specimen) const {
    return specimen.bytes <= capacity;
  }

  int64_t countCandidates(const Specimen &specimen);
  /// Of the first `count`. A fused launch is compared with its GEMM's
  /// `gemmAlgorithm`. They can run until the next call.
  std::vector<Task> prepareCandidates(const Specimen &specimen, int64_t count,
                                      int64_t gemmAlgorithm);
  /// The mean seconds of so many calls in a row.
  double time(const Task &task, int64_t calls);

private:
  Tensor place(const Specimen &specimen, const View &view) const;
  KernelCall place(const Specimen &specimen, const Launch &launch) const;
  Task prepare(KernelCall call, int64_t algorithm = 0);
  void fillOperands(const Specimen &specimen);

  std::unique_ptr<Backend> backend;
  int64_t capacity;
  std::byte *memory;
};

} // namespace sprun

#endif // SPRUN_ENGINE_WORKBENCH_H
