#include "Entries.h"

#include "Expand.h"
#include "Items.h"
#include "spcc/Conversion/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace spcc {

#define GEN_PASS_DEF_KERNELSTOLOOPSPASS
#include "spcc/Conversion/Passes.h.inc"

namespace codegen {
namespace {

constexpr unsigned globalSpace = 1, sharedSpace = 3;

LLVM::LLVMFuncOp startEntry(CodeBuilder &b, plan::KernelOp kernel,
                            ArrayRef<Type> arguments) {
  auto entry = LLVM::LLVMFuncOp::create(
      b, sprun::kernels::getEntryName(kernel.getNumberAttr().getInt()),
      LLVM::LLVMFunctionType::get(b.getType<LLVM::LLVMVoidType>(), arguments));
  entry.setNoUnwind(true);
  b.setInsertionPointToStart(entry.addEntryBlock(b));
  return entry;
}

void buildCpuEntry(CodeBuilder &b, plan::KernelOp kernel) {
  Type pointer = b.getType<LLVM::LLVMPointerType>();
  LLVM::LLVMFuncOp entry =
      startEntry(b, kernel, {pointer, b.getI64Type(), b.getI64Type()});
  Values pointers;
  for (auto index : llvm::seq<int32_t>(kernel.getAlignments().size()))
    pointers.push_back(LLVM::LoadOp::create(
        b, pointer,
        LLVM::GEPOp::create(b, pointer, pointer, entry.getArgument(0),
                            ArrayRef<LLVM::GEPArg>(index))));
  ItemBuilder items(
      b, kernel, Schedule::of(kernel, /*isGpu=*/false), pointers,
      {b.index(0), [](graph::Reduction, Value own) { return own; }});
  b.loop(entry.getArgument(1), entry.getArgument(2), {},
         [&](Value item, const Values &) {
           items.build(item);
           return Values();
         });
}

/// The threads of a GPU that share an item: part of a warp, or a whole block.
class GpuTeam {
public:
  GpuTeam(CodeBuilder &b, int64_t size, Value thread, LLVM::GlobalOp exchange)
      : b(b), size(size), thread(thread), exchange(exchange) {}

  Value operator()(graph::Reduction kind, Value value) {
    int64_t inWarp = std::min(size, warpThreads);
    // Teams in one warp may have different numbers of rows.
    Value firstLane =
        b.multiply(b.divide(b.remainder(thread, warpThreads), inWarp), inWarp);
    Value lanes = narrow(arith::ShLIOp::create(
        b, b.index((int64_t{1} << inWarp) - 1), firstLane));
    for (int64_t distance = inWarp / 2; distance > 0; distance /= 2)
      value = b.combine(kind, value,
                        b.call("llvm.nvvm.shfl.sync.bfly.f32", value.getType(),
                               {lanes, value, narrow(b.index(distance)),
                                narrow(b.index(warpThreads - 1))}));
    return size > warpThreads ? combineWarps(kind, value) : value;
  }

private:
  Value narrow(Value index) {
    return b.createOrFold<arith::TruncIOp>(b.getI32Type(), index);
  }

  void waitForBlock() {
    b.call("llvm.nvvm.barrier.cta.sync.aligned.all", {}, {narrow(b.index(0))});
  }

  Value combineWarps(graph::Reduction kind, Value value) {
    Address all{LLVM::AddressOfOp::create(b, exchange), value.getType(),
                static_cast<int64_t>(*exchange.getAlignment())};
    b.when(b.isBelow(b.remainder(thread, warpThreads), 1), {}, [&] {
      b.store(value, b.advance(all, b.divide(thread, warpThreads), 1));
      return Values();
    });
    waitForBlock();
    Value total = b.combineLanes(kind, b.load(all, size / warpThreads));
    waitForBlock();
    return total;
  }

  CodeBuilder &b;
  int64_t size;
  Value thread;
  LLVM::GlobalOp exchange;
};

void buildGpuEntry(CodeBuilder &b, plan::KernelOp kernel) {
  Schedule schedule = Schedule::of(kernel, /*isGpu=*/true);
  LLVM::GlobalOp exchange;
  if (schedule.team > warpThreads)
    exchange = LLVM::GlobalOp::create(
        b,
        LLVM::LLVMArrayType::get(b.getF32Type(), schedule.team / warpThreads),
        /*isConstant=*/false, LLVM::Linkage::Internal,
        "exchange_" + std::to_string(kernel.getNumber()), Attribute(),
        /*alignment=*/16, sharedSpace);
  size_t count = kernel.getAlignments().size();
  LLVM::LLVMFuncOp entry =
      startEntry(b, kernel,
                 LLVM::LLVMArrayType::get(
                     b.getType<LLVM::LLVMPointerType>(globalSpace), count));
  entry.setCConv(LLVM::CConv::PTX_Kernel);
  entry.setPassthroughAttr(b.getArrayAttr(b.getStrArrayAttr(
      {"nvvm.maxntid", std::to_string(schedule.blockThreads)})));
  Values pointers;
  for (auto index : llvm::seq<int64_t>(count))
    pointers.push_back(
        LLVM::ExtractValueOp::create(b, entry.getArgument(0), index));

  auto read = [&](const Twine &name) -> Value {
    return arith::ExtUIOp::create(
        b, b.getI64Type(),
        b.call(("llvm.nvvm.read.ptx.sreg." + name).str(), b.getI32Type(), {}));
  };
  Value thread = read("tid.x");
  Value item =
      b.add(b.multiply(read("ctaid.x"), schedule.blockThreads / schedule.team),
            b.divide(thread, schedule.team));
  ItemBuilder items(b, kernel, schedule, pointers,
                    {b.remainder(thread, schedule.team),
                     GpuTeam(b, schedule.team, thread, exchange)});
  b.when(b.isBelow(item, schedule.items), {}, [&] {
    items.build(item);
    return Values();
  });
}

struct KernelsToLoops : impl::KernelsToLoopsPassBase<KernelsToLoops> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    const InstructionSet *set = InstructionSet::find(instructionSet);
    if (!set) {
      module.emitError("there is no instruction set ") << instructionSet;
      return signalPassFailure();
    }
    module.getRegion().takeBody(buildEntries(module, *set)->getRegion());
  }
};

} // namespace

OwningOpRef<ModuleOp> buildEntries(ModuleOp source, const InstructionSet &set) {
  source.getContext()->loadDialect<LLVM::LLVMDialect, scf::SCFDialect>();
  // A location would make the code depend on where the model's file is.
  Location nowhere = UnknownLoc::get(source.getContext());
  OwningOpRef<ModuleOp> module = ModuleOp::create(nowhere);
  CodeBuilder b(nowhere, set.isGpu);
  for (auto declared : source.getOps<plan::KernelOp>()) {
    OwningOpRef<plan::KernelOp> kernel = declared.clone();
    kernel->walk([&](Operation *op) { op->setLoc(nowhere); });
    expandFunctions(*kernel, set);
    b.setInsertionPointToEnd(module->getBody());
    (set.isGpu ? buildGpuEntry : buildCpuEntry)(b, *kernel);
    LLVM::ReturnOp::create(b, ValueRange());
  }
  return module;
}

} // namespace codegen
} // namespace spcc
