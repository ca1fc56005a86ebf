#include "plan/BufferUses.h"

namespace sprun {

BufferUses::BufferUses(const Program &program) {
  size_t index = 0;
  auto add = [&](const View &view, bool isWrite) {
    if (!view.on_host)
      uses[view.buffer].push_back({index, isWrite, &view});
  };
  for (; index < program.instructions.size(); ++index) {
    const schema::ActionUnion &action = program.instructions[index].action;
    if (const Launch *launch = action.AsLaunch()) {
      for (const Argument &argument : launch->reads)
        add(*argument.view, false);
      for (const Argument &argument : launch->writes)
        add(*argument.view, true);
    } else if (const Collective *collective = action.AsCollective()) {
      add(*collective->send, false);
      add(*collective->receive, true);
    } else if (const Transfer *transfer = action.AsTransfer()) {
      add(*transfer->view, !transfer->to_host);
    }
  }
  for (const Output &output : program.outputs)
    add(*output.shard->view, false);
}

static bool mayOverlap(const View &a, const View &b) {
  return a.shift_bytes != 0 || b.shift_bytes != 0 ||
         (a.offset < b.offset + spanBytes(b) &&
          b.offset < a.offset + spanBytes(a));
}

std::vector<BufferUses::Use> BufferUses::find(const View &view, size_t first,
                                              size_t end) const {
  std::vector<Use> found;
  auto all = uses.find(view.buffer);
  if (all == uses.end())
    return found;
  for (auto use =
           std::ranges::lower_bound(all->second, first, {}, &Use::instruction);
       use != all->second.end() && use->instruction < end; ++use)
    if (mayOverlap(*use->view, view))
      found.push_back(*use);
  return found;
}

} // namespace sprun
