#include "decode/RegisterPlan.h"

#include <array>
#include <cstddef>

namespace emulator::ptx {
namespace {

std::vector<bool> findWatched(const std::vector<RegisterUse> &uses,
                              size_t registers) {
  std::vector<bool> isWatched(registers);
  for (const RegisterUse &use : uses)
    for (uint32_t id : use.held)
      isWatched[id] = true;
  for (bool changed = true; changed;) {
    changed = false;
    for (const RegisterUse &use : uses)
      if (use.isMove && !use.reads.empty() && isWatched[use.reads[0]] &&
          !isWatched[use.writes[0]])
        changed = isWatched[use.writes[0]] = true;
  }
  return isWatched;
}

struct Lifetime {
  bool isMentioned = false, isTemporary = false;
  size_t first = 0, last = 0;
};

std::vector<Lifetime> findLifetimes(const std::vector<RegisterUse> &uses,
                                    size_t registers) {
  std::vector<Lifetime> lifetimes(registers);
  size_t lastLabel = 0;
  for (size_t index = 0; index < uses.size(); ++index) {
    const RegisterUse &use = uses[index];
    lastLabel = use.followsLabel ? index : lastLabel;
    auto mention = [&](uint32_t id, bool defines) {
      Lifetime &lifetime = lifetimes[id];
      if (!lifetime.isMentioned)
        lifetime = {true, defines, index};
      lifetime.last = index;
      lifetime.isTemporary &= lifetime.first >= lastLabel;
    };
    for (uint32_t id : use.reads)
      mention(id, false);
    for (uint32_t id : use.writes)
      mention(id, !use.isGuarded);
  }
  return lifetimes;
}

} // namespace

RegisterPlan planRegisters(const std::vector<RegisterUse> &uses,
                           const std::vector<unsigned> &rowsOfRegister) {
  size_t registers = rowsOfRegister.size();
  RegisterPlan plan{std::vector<uint32_t>(registers),
                    findWatched(uses, registers)};
  auto addRows = [&](uint32_t id) {
    plan.rowOf[id] = plan.rows;
    plan.rows += rowsOfRegister[id];
  };

  std::vector<std::vector<uint32_t>> born(uses.size()), dying(uses.size());
  std::vector<Lifetime> lifetimes = findLifetimes(uses, registers);
  for (uint32_t id = 0; id < registers; ++id) {
    if (lifetimes[id].isTemporary && !plan.isWatched[id]) {
      born[lifetimes[id].first].push_back(id);
      dying[lifetimes[id].last].push_back(id);
    } else {
      addRows(id);
    }
  }

  std::array<std::vector<uint32_t>, 3> vacantBySize;
  for (size_t index = 0; index < uses.size(); ++index) {
    for (uint32_t id : born[index]) {
      std::vector<uint32_t> &vacant = vacantBySize[rowsOfRegister[id]];
      if (vacant.empty()) {
        addRows(id);
      } else {
        plan.rowOf[id] = vacant.back();
        vacant.pop_back();
      }
    }
    for (uint32_t id : dying[index])
      vacantBySize[rowsOfRegister[id]].push_back(plan.rowOf[id]);
  }
  return plan;
}

} // namespace emulator::ptx
