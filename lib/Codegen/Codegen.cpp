#include "spcc/Codegen/Codegen.h"

#include "Entries.h"
#include "MachineCode.h"
#include "Schedule.h"
#include "spcc/Dialect/Plan/IR/Schema.h"

using namespace mlir;
namespace schema = sprun::schema;

namespace spcc {

static schema::KernelT describeKernel(plan::KernelOp op, bool isGpu) {
  auto schedule = codegen::Schedule::of(op, isGpu);
  schema::KernelT kernel;
  kernel.tasks = schedule.countTasks();
  kernel.threads = schedule.blockThreads;
  for (auto [layout, alignment] :
       llvm::zip_equal(op.getLayouts(), op.getAlignments())) {
    bool isRead = kernel.reads.size() < op.getReads().size();
    schema::KernelOperandT &operand =
        (isRead ? kernel.reads : kernel.writes).emplace_back();
    operand.dtype = *plan::toSchema(layout.getElementType());
    operand.shape = layout.getShape();
    operand.strides = ArrayRef<int64_t>(plan::getStrides(layout));
    operand.alignment = alignment;
  }
  return kernel;
}

void addGeneratedKernels(ModuleOp module, sprun::Plan &plan) {
  bool isGpu = sprun::isGpu(sprun::targetOf(plan));
  for (auto op : module.getOps<plan::KernelOp>())
    plan.kernels.push_back(describeKernel(op, isGpu));
  if (plan.kernels.empty())
    return;
  for (std::string_view name :
       sprun::kernels::listInstructionSets(sprun::targetOf(plan))) {
    const codegen::InstructionSet &set = *codegen::InstructionSet::find(name);
    std::string bytes = compileEntries(*buildEntries(module, set), set);
    schema::CodeT &code = plan.code.emplace_back();
    if (isGpu)
      code.bytes.assign(bytes.begin(), bytes.end());
    else
      code = codegen::linkObject(bytes, plan.kernels.size());
    code.name = name;
  }
}

} // namespace spcc
