// Which registers of a warp belong to a wgmma that nobody has waited for.

#ifndef SPCC_TEST_EMULATOR_PTX_MACHINE_MATRIXHOLDS_H
#define SPCC_TEST_EMULATOR_PTX_MACHINE_MATRIXHOLDS_H

#include "Program.h"
#include "machine/Clock.h"

namespace emulator::ptx {

/// A wgmma computes at once, and these holds stand for its delay. A plain move
/// passes a hold on: nvcc leaves such copies for ptxas to remove.
class MatrixHolds {
public:
  /// Counts of the warp's wgmma groups.
  Epoch committed = 0, completed = 0;
  bool hasFenced = false;
  /// Of the wgmmas since the last commit.
  uint64_t digest = 0;

  void hold(Operand operand, bool isAccumulator) {
    holds.resize(std::max<size_t>(holds.size(), operand.row + 1));
    holds[operand.row] = {committed + 1, isAccumulator};
  }

  void check(const Source &source) {
    if (source.isMove) {
      Hold copy =
          source.watchedReads.empty() ? Hold{} : holdOf(source.watchedReads[0]);
      uint32_t row = source.watchedWrites[0];
      holds.resize(std::max<size_t>(holds.size(), row + 1));
      holds[row] = copy.isAccumulator ? copy : Hold{};
      return;
    }
    for (uint32_t row : source.watchedReads)
      if (holdOf(row).group > completed && holdOf(row).isAccumulator)
        fail("reads the accumulator of a wgmma that is still in flight");
    for (uint32_t row : source.watchedWrites)
      if (holdOf(row).group > completed)
        fail("writes a register of a wgmma that is still in flight");
  }

private:
  struct Hold {
    Epoch group = 0;
    bool isAccumulator = false;
  };

  Hold holdOf(uint32_t row) const {
    return row < holds.size() ? holds[row] : Hold{};
  }

  std::vector<Hold> holds;
};

} // namespace emulator::ptx

#endif // SPCC_TEST_EMULATOR_PTX_MACHINE_MATRIXHOLDS_H
