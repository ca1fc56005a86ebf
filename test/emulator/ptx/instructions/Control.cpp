// Branches, the end of a thread, and the trade in registers.

#include "instructions/Instructions.h"
#include "machine/Block.h"

namespace emulator::ptx {
namespace {

Action branchByIndex(Form &form) {
  form.expect({"idx"});
  form.take("uni");
  Operand index = form.input(b32);
  return [index, labels = form.labels()](Warp &warp) {
    warp.eachActive([&](unsigned lane) {
      uint32_t choice = (*warp.in(index))[lane];
      if (choice >= labels.size())
        fail("there is no branch target {}", choice);
      warp.branch(Mask{1} << lane, labels[choice]);
    });
  };
}

Action setRegisterAllowance(Form &form) {
  bool grows = form.take("inc");
  form.require(grows || form.take("dec"));
  form.expect({"sync", "aligned", "u32"});
  int64_t wanted = form.immediate();
  form.require(wanted >= 24 && wanted <= 256 && wanted % 8 == 0);
  return [=](Warp &warp) {
    if (!warp.gatherAll())
      return;
    int64_t change = wanted - warp.registerAllowance;
    if (grows ? change < 0 : change > 0)
      fail("the warp has {} registers a thread", warp.registerAllowance);
    if (change > warp.block.spareRegisters)
      return warp.retry([&] {
        return fmt::format("{} more registers a thread, where {} are free",
                           change, warp.block.spareRegisters);
      });
    warp.block.spareRegisters -= change;
    warp.registerAllowance = wanted;
    warp.grid.note(Progress::Real);
  };
}

} // namespace

Action decodeControl(Form &form) {
  if (form.opcode == "bra") {
    form.take("uni");
    return [label = form.labels().at(0)](Warp &warp) {
      warp.branch(warp.active, label);
    };
  }
  if (form.opcode == "brx")
    return branchByIndex(form);
  if (form.isOneOf({"ret", "exit"}))
    return [](Warp &warp) { warp.exit(); };
  if (form.isOneOf({"trap", "brkpt"}))
    return [](Warp &) { fail("the kernel trapped"); };
  if (form.opcode == "setmaxnreg")
    return setRegisterAllowance(form);
  // A sleep may last no time at all. It is the poll beside it that yields.
  if (form.opcode == "nanosleep") {
    form.expect({"u32"});
    form.input(b32);
    return [](Warp &) {};
  }
  return {};
}

} // namespace emulator::ptx
