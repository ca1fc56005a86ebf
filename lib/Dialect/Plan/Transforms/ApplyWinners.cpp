#include "Accesses.h"
#include "DeviceOption.h"
#include "Views.h"
#include "plan/Candidates.h"
#include "plan/Fusions.h"
#include "plan/LaunchArguments.h"
#include "spcc/Dialect/Plan/Transforms/Passes.h"
#include "spcc/Target/PlanWriter.h"

using namespace mlir;

namespace spcc::plan {

#define GEN_PASS_DEF_APPLYWINNERSPASS
#include "spcc/Dialect/Plan/Transforms/Passes.h.inc"

namespace {

/// The runtime names the candidates and finds the fusions, so the program is
/// read in the runtime's form, and changed through its ops.
class WinnerWriter {
public:
  WinnerWriter(ProgramOp program, const Hardware &hardware)
      : body(*program.getBody()), draft(draftProgram(program)),
        winners(hardware.winners), target(*sprun::findTarget(hardware.target)) {
  }

  void run() {
    for (auto [op, instruction] :
         llvm::zip_equal(draft.instructionOps, draft.program.instructions))
      if (auto launch = dyn_cast<LaunchOp>(op);
          launch && launch.getDeclaration().findScalar("algorithm"))
        setAlgorithm(launch, *instruction.action.AsLaunch());
    for (const sprun::Fusion &fusion :
         sprun::findFusions(draft.program, draft.buffers))
      if (llvm::all_of(fusion.parts, [&](const sprun::Fusion::Part &part) {
            return sprun::findWinner(winners, part.fused) > 0;
          }))
        fuse(fusion);
    // A buffer that nothing uses would get no offset.
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
      if (isa<ViewOp, BufferOp>(op) && op.use_empty())
        op.erase();
  }

private:
  void setAlgorithm(LaunchOp op, const sprun::Launch &launch) const {
    int64_t algorithm = sprun::findWinner(winners, launch);
    if (algorithm == 0)
      return;
    setScalar(op, "algorithm", static_cast<double>(algorithm));
    int64_t bytes = 4 * sprun::sizeWorkspace(launch, algorithm, target);
    ViewOp workspace = op.findArgument("workspace");
    if (!workspace || workspace.getBytes() >= bytes)
      return;
    OpBuilder builder(op);
    auto buffer = BufferOp::create(builder, op.getLoc(), BufferKind::Workspace,
                                   bytes, /*offset=*/nullptr);
    op->replaceUsesOfWith(
        workspace, createRun(builder, buffer, 0, bytes, builder.getF32Type()));
  }

  void fuse(const sprun::Fusion &fusion) {
    auto activation = cast<LaunchOp>(draft.instructionOps[fusion.activation]);
    // The results may now be written before their buffers were declared.
    for (Value result : activation.getWrites())
      if (BufferOp buffer = getViewOp(result).getBufferOp();
          !buffer.lasts() && buffer != &body.front())
        buffer->moveBefore(&body.front());
    Type element =
        getViewOp(activation.getWrites().front()).getLayout().getElementType();
    for (const sprun::Fusion::Part &part : fusion.parts) {
      Operation *gemm = draft.instructionOps[part.gemm];
      OpBuilder builder(fusion.isLate ? activation : gemm);
      createFused(builder, gemm->getLoc(), part.fused, element)
          .setMinTargets(activation.getMinTargets());
      gemm->erase();
    }
    activation.erase();
  }

  LaunchOp createFused(OpBuilder &builder, Location loc,
                       const sprun::Launch &fused, Type element) const {
    LaunchBuilder launch(builder);
    for (const kernels::OperandSpec &operand :
         sprun::kernelOf(fused).operands) {
      const sprun::View *view = sprun::findView(fused, operand);
      if (!view)
        continue;
      MemRefLayoutAttrInterface layout;
      if (!sprun::isDense(view->shape, view->strides))
        layout = StridedLayoutAttr::get(builder.getContext(), 0, view->strides);
      BufferOp buffer = draft.bufferOps[view->buffer];
      launch.addOperand(
          operand,
          ViewOp::create(builder, loc, buffer,
                         view->offset - draft.buffers[view->buffer].offset(),
                         MemRefType::get(view->shape, element, layout),
                         /*shift_axes=*/nullptr, /*shift_bytes=*/0,
                         /*step=*/0));
    }
    return launch.create(loc, fused.kernel);
  }

  Block &body;
  DraftProgram draft;
  const sprun::Winners &winners;
  sprun::Target target;
};

struct ApplyWinners : impl::ApplyWinnersPassBase<ApplyWinners> {
  using Base::Base;

  LogicalResult initialize(MLIRContext *context) override {
    return findHardware(hardware, device, context);
  }

  void runOnOperation() override {
    if (failed(requireUnrolled(getOperation())))
      return signalPassFailure();
    if (!hardware->winners.empty())
      for (auto program : getOperation().getOps<ProgramOp>())
        WinnerWriter(program, *hardware).run();
  }

  std::optional<Hardware> hardware;
};

} // namespace

std::unique_ptr<Pass> createApplyWinnersPass(const Hardware &hardware) {
  auto pass = std::make_unique<ApplyWinners>();
  pass->hardware = hardware;
  return pass;
}

} // namespace spcc::plan
