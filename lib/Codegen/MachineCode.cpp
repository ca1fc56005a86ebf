#include "MachineCode.h"

#include "support/Error.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm-c/Core.h"
#include "llvm-c/Transforms/PassBuilder.h"
#include "llvm/IR/Module.h"

using namespace mlir;

namespace spcc::codegen {
namespace {

/// The loops are already on vectors, so most of -O2 would only take time.
constexpr const char *cleanUp =
    "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(licm),correlated-propagation,gvn,adce)";

template <typename Handle, void (*dispose)(Handle)>
using Owned =
    std::unique_ptr<std::remove_pointer_t<Handle>,
                    std::integral_constant<decltype(dispose), dispose>>;

void convertToLlvmDialect(ModuleOp module) {
  MLIRContext *context = module.getContext();
  context->loadDialect<cf::ControlFlowDialect>();
  LLVMTypeConverter types(context);
  RewritePatternSet patterns(context);
  populateSCFToControlFlowConversionPatterns(patterns);
  cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  arith::populateArithToLLVMConversionPatterns(types, patterns);
  populateMathToLLVMConversionPatterns(types, patterns);
  LLVMConversionTarget target(*context);
  target.addLegalOp<ModuleOp>();
  if (failed(applyFullConversion(module, target, std::move(patterns))))
    throw sprun::failure("a generated kernel has an op that LLVM lacks");
}

LLVMTargetMachineRef createMachine(const InstructionSet &set) {
  static std::once_flag once;
  std::call_once(once, [] {
    for (auto initialise :
         {LLVMInitializeX86TargetInfo, LLVMInitializeX86Target,
          LLVMInitializeX86TargetMC, LLVMInitializeX86AsmPrinter,
          LLVMInitializeNVPTXTargetInfo, LLVMInitializeNVPTXTarget,
          LLVMInitializeNVPTXTargetMC, LLVMInitializeNVPTXAsmPrinter})
      initialise();
  });
  LLVMTargetRef target = nullptr;
  LLVMGetTargetFromTriple(set.triple, &target, nullptr);
  return LLVMCreateTargetMachine(target, set.triple, set.processor,
                                 set.features, LLVMCodeGenLevelDefault,
                                 LLVMRelocPIC, LLVMCodeModelDefault);
}

} // namespace

std::string compileEntries(ModuleOp entries, const InstructionSet &set) {
  convertToLlvmDialect(entries);
  registerBuiltinDialectTranslation(*entries.getContext());
  registerLLVMDialectTranslation(*entries.getContext());
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module =
      translateModuleToLLVMIR(entries, context, "generated");
  if (!module)
    throw sprun::failure("a generated kernel is not valid LLVM IR");

  Owned<LLVMTargetMachineRef, LLVMDisposeTargetMachine> machine(
      createMachine(set));
  Owned<LLVMTargetDataRef, LLVMDisposeTargetData> layout(
      LLVMCreateTargetDataLayout(machine.get()));
  Owned<LLVMPassBuilderOptionsRef, LLVMDisposePassBuilderOptions> options(
      LLVMCreatePassBuilderOptions());
  LLVMModuleRef code = llvm::wrap(module.get());
  LLVMSetTarget(code, set.triple);
  LLVMSetModuleDataLayout(code, layout.get());
  llvm::cantFail(
      llvm::unwrap(LLVMRunPasses(code, cleanUp, machine.get(), options.get())));

  char *problem = nullptr;
  LLVMMemoryBufferRef emitted = nullptr;
  if (LLVMTargetMachineEmitToMemoryBuffer(
          machine.get(), code, set.isGpu ? LLVMAssemblyFile : LLVMObjectFile,
          &problem, &emitted))
    throw sprun::failure("LLVM cannot compile for {}: {}", set.name, problem);
  Owned<LLVMMemoryBufferRef, LLVMDisposeMemoryBuffer> buffer(emitted);
  return {LLVMGetBufferStart(emitted), LLVMGetBufferSize(emitted)};
}

} // namespace spcc::codegen
