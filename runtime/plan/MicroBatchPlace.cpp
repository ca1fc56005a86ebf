#include "plan/MicroBatchPlace.h"

#include <unordered_map>

namespace sprun {

std::vector<schema::MicroBatches> listMicroBatches(const Plan &plan,
                                                   const Program &program) {
  using schema::MicroBatches;
  std::unordered_map<uint32_t, MicroBatches> byBuffer;
  for (const Instruction &instruction : program.instructions)
    if (const Collective *collective = instruction.action.AsCollective();
        collective && collective->micro_batches != MicroBatches::Every)
      for (const View *view : {&*collective->send, &*collective->receive})
        if (!plan.buffers[view->buffer].lasts())
          byBuffer[view->buffer] = collective->micro_batches;

  std::vector<MicroBatches> list;
  for (const Instruction &instruction : program.instructions) {
    const Collective *collective = instruction.action.AsCollective();
    list.push_back(collective ? collective->micro_batches
                              : MicroBatches::Every);
    if (const Launch *launch = instruction.action.AsLaunch())
      for (const auto *arguments : {&launch->reads, &launch->writes})
        for (const Argument &argument : *arguments)
          if (auto found = byBuffer.find(argument.view->buffer);
              found != byBuffer.end())
            list.back() = found->second;
  }
  return list;
}

} // namespace sprun
