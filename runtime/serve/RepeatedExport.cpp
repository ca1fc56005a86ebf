#include "serve/RepeatedExport.h"

#include "model/Peft.h"
#include "support/Text.h"
#include "train/FolderLock.h"

namespace sprun {
namespace {

/// Marks a folder as an engine's export, and tells a sampler its step. The step
/// is null while the folder is being written.
constexpr std::string_view exportMarkName = "engine_export.json";

void markExport(const Path &folder, const Json &step, const Json &kind) {
  writeFile(folder / exportMarkName,
            Json{{"step", step}, {"kind", kind}}.dump() + "\n");
}

void checkMayReplace(const Path &folder, const WeightSource &weights) {
  std::error_code ignored;
  if (equivalent(folder, weights.model, ignored) ||
      equivalent(folder, weights.adapter, ignored))
    throw badInput("{}: holds the weights that the engine started from, which "
                   "a resume needs. Name another folder, or start the engine "
                   "with --overwrite.",
                   folder.string());
  if (std::vector<Path> files = listWeightFiles(folder);
      !files.empty() && !exists(folder / exportMarkName))
    throw badInput("{}: holds a model that no engine exported ({}). Name "
                   "another folder, or start the engine with --overwrite.",
                   folder.string(),
                   printable(files.front().filename().string()));
}

} // namespace

void exportAgain(Engine &engine, const WeightSource &weights,
                 const OutputOptions &options, const Path &folder,
                 const Notify &notify) {
  constexpr std::string_view purpose = "the check of the export's folder";
  ExportSettings how{.mergesAdapters = *options.mergeLora,
                     .maxShardBytes = *options.maxShardSize};
  bool isAdapter = peft::hasAdapters(engine.plan) && !how.mergesAdapters;
  Json kind = isAdapter ? "adapter" : "model";
  std::optional<FolderLock> lock;
  together(engine.world, purpose, [&] {
    if (!engine.world.isRoot())
      return;
    Exporter(engine.plan, weights, how, notify).check(folder);
    lock.emplace(folder, notify);
    if (!*options.overwrite)
      checkMayReplace(folder, weights);
    // An export of the same kind is replaced by renames alone, so the folder
    // never lacks its weights.
    Path mark = folder / exportMarkName;
    how.replacesModel = exists(mark) ? readJsonObject(mark)["kind"] != kind
                                     : *options.overwrite;
    markExport(folder, nullptr, how.replacesModel ? nullptr : kind);
  });
  engine.exportModel(folder, how);
  together(engine.world, purpose, [&] {
    if (engine.world.isRoot())
      markExport(folder, engine.stepsDone(), kind);
  });
}

} // namespace sprun
