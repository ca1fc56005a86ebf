#ifndef SPRUN_EXEC_BESIDECOPIES_H
#define SPRUN_EXEC_BESIDECOPIES_H

#include "plan/Plan.h"

namespace sprun {

/// Whether it is an all-gather or an all-to-all within a node, which a GPU's
/// copy engines can carry.
bool suitsCopyEngines(const Instruction &instruction);

/// For each instruction, whether every collective that may then be under way
/// suits the copy engines. If they carry those, a launch there has no need to
/// leave multiprocessors free.
std::vector<bool> findBesideCopiesAlone(const Program &program);

} // namespace sprun

#endif // SPRUN_EXEC_BESIDECOPIES_H
