#include "exec/BesideCopies.h"

#include <array>
#include <unordered_map>

namespace sprun {

bool suitsCopyEngines(const Instruction &instruction) {
  const Collective *collective = instruction.action.AsCollective();
  return collective && instruction.stream == Stream::Communication &&
         (collective->kind == CollectiveKind::AllGather ||
          collective->kind == CollectiveKind::AllToAll);
}

std::vector<bool> findBesideCopiesAlone(const Program &program) {
  // By stream, how many of the other collectives have been queued, and how many
  // the compute stream has waited for.
  std::array<int64_t, static_cast<size_t>(Stream::MAX) + 1> queued{}, awaited{};
  std::unordered_map<uint32_t, std::pair<size_t, int64_t>> events;
  std::vector<bool> isAlone;
  for (const Instruction &instruction : program.instructions) {
    auto stream = static_cast<size_t>(instruction.stream);
    const schema::ActionUnion &action = instruction.action;
    if (action.AsCollective() && !suitsCopyEngines(instruction)) {
      ++queued[stream];
    } else if (const auto *record = action.AsRecordEvent()) {
      events[record->event] = {stream, queued[stream]};
    } else if (action.AsWaitEvent() && instruction.stream == Stream::Compute) {
      auto [other, count] = events[action.AsWaitEvent()->event];
      awaited[other] = std::max(awaited[other], count);
    }
    isAlone.push_back(queued == awaited);
  }
  return isAlone;
}

} // namespace sprun
