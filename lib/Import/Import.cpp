#include "spcc/Import/Import.h"

#include "Families.h"
#include "support/ModelLocation.h"

#include <map>

using namespace mlir;

namespace spcc {
namespace {

OwningOpRef<ModuleOp> buildModule(MLIRContext &context,
                                  const sprun::ModelLocation &location,
                                  StringRef task) {
  // By model_type, matched exactly: a mixture of experts has every dense key.
  const std::map<StringRef, import::Family> families = {
      {"llama", import::buildLlama}};

  import::Config config(location.config);
  std::string family =
      config.choice("model_type", std::nullopt,
                    llvm::to_vector(llvm::make_first_range(families)));
  config.forbid("quantization_config", "quantised weights are not supported");
  config.forbid("auto_map.AutoModelForCausalLM|AutoModel",
                "models with remote code are not supported");

  Location loc = UnknownLoc::get(&context);
  OwningOpRef<ModuleOp> module = ModuleOp::create(loc);
  auto builder = OpBuilder::atBlockEnd(module->getBody());
  auto program =
      graph::ProgramOp::create(builder, loc, graph::forwardProgramName);
  program.getRegion().emplaceBlock();
  import::ModelBuilder model(program,
                             config.advisory("initializer_range", 0.02));
  buildTask(task, families.at(family), config, model);
  (*module)->setAttr(graph::modelAttrName,
                     config.describe(&context, location.source));
  return module;
}

} // namespace

OwningOpRef<ModuleOp> importModel(MLIRContext &context,
                                  const std::string &model, StringRef task) {
  context.loadDialect<graph::GraphDialect>();
  try {
    return buildModule(context, sprun::locateModel(model), task);
  } catch (const sprun::Error &error) {
    emitError(UnknownLoc::get(&context), error.what());
    return {};
  }
}

} // namespace spcc
