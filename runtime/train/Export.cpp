#include "train/Export.h"

#include "checkpoint/ExportedConfig.h"
#include "checkpoint/Reference.h"
#include "exec/Shards.h"
#include "plan/TrainingContract.h"
#include "support/Text.h"

#include <cmath>

namespace sprun {
namespace {

std::vector<TensorSpec> getExportSpecs(const Job &job) {
  std::vector<TensorSpec> specs;
  specs.reserve(job.plan.parameters.size());
  for (const Parameter &parameter : job.plan.parameters)
    specs.emplace_back(parameter.name, job.weights().typeOf(parameter),
                       parameter.checkpoint_shape);
  return specs;
}

/// Nothing else would notice that the last update overflowed.
void checkFinite(const Parameter &parameter, std::span<const float> values) {
  if (!std::ranges::all_of(values, [](float x) { return std::isfinite(x); }))
    throw failure(
        "{} holds NaN or infinity, so no model is written. Lower --lr.",
        printable(parameter.name));
}

/// Only the root writes, so the ranks need no file system in common.
void writeTensors(
    Job &job, const Path &path, std::vector<TensorSpec> specs,
    bool mustBeFinite,
    const std::function<const Shard *(const Parameter &)> &shardOf) {
  std::unique_ptr<SafetensorsWriter> writer;
  if (job.world.isRoot())
    writer = std::make_unique<SafetensorsWriter>(path, std::move(specs));
  for (size_t index = 0; index < job.plan.parameters.size(); ++index)
    gatherToRoot(*shardOf(job.plan.parameters[index]), job.mesh, job.executor(),
                 job.world, [&](int64_t start, std::span<const float> values) {
                   if (mustBeFinite)
                     checkFinite(job.plan.parameters[index], values);
                   writer->write(index, start, values);
                 });
  if (writer)
    writer->commit();
}

} // namespace

int64_t getExportBytes(const Job &job) {
  int64_t bytes = 0;
  for (const TensorSpec &spec : getExportSpecs(job))
    bytes += spec.bytes();
  return bytes;
}

void exportModel(Job &job, const Path &folder,
                 const std::set<int32_t> &answerEndings) {
  // The weights come last, so a folder that has them is whole.
  if (job.world.isRoot()) {
    ModelFiles files = job.weights().files;
    editConfig(files, job.plan.model->export_edits);
    if (job.shape.objective == Objective::Reward)
      if (std::optional<std::string> note =
              prepareScoring(files, answerEndings))
        job.notice(*note);
    if (job.shape.objective == Objective::Dpo)
      files[std::string(referenceFileName)] = describeReference(job.weights());
    // An overwritten run of another task may have left these.
    for (const Path &name :
         {Path(referenceFileName), Path("generation_config.json")})
      if (job.options.flag("overwrite") && !files.contains(name))
        remove(folder / name);
    for (const auto &[name, bytes] : files) {
      create_directories((folder / name).parent_path());
      AtomicFile file(folder / name);
      file.writeAt(0, bytes);
      file.commit();
    }
  }
  writeTensors(job, folder / "model.safetensors", getExportSpecs(job),
               /*mustBeFinite=*/true, [](const Parameter &parameter) {
                 return parameter.master.get();
               });
}

void exportGradients(Job &job, const Path &file) {
  std::vector<TensorSpec> specs = getExportSpecs(job);
  for (TensorSpec &spec : specs)
    spec.type = StoredType::F32;
  writeTensors(job, file, std::move(specs), /*mustBeFinite=*/false,
               [&](const Parameter &parameter) {
                 return job.executor().findOutput(programs::update,
                                                  outputs::gradient(parameter));
               });
}

} // namespace sprun
