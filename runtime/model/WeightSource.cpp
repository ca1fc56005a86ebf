#include "model/WeightSource.h"

#include "exec/Shards.h"
#include "model/ModelFolder.h"
#include "model/Nf4Weights.h"
#include "plan/StoredTensors.h"
#include "plan/TrainingContract.h"
#include "support/Hash.h"
#include "support/Json.h"
#include "support/ModelLocation.h"
#include "support/Random.h"
#include "support/Text.h"

#include <cmath>

namespace sprun {
namespace {

/// The tokenizer is worth exporting, but random weights need no model folder.
ModelFiles readFilesIfPresent(const std::string &model) {
  try {
    return readModelFiles(locateModel(model).folder);
  } catch (const Error &) {
    return {};
  }
}

class RandomWeights final : public WeightSource {
public:
  RandomWeights(const Plan &plan, uint64_t drawnFrom) : random(drawnFrom) {
    seed = drawnFrom;
    model = plan.model->source;
    files = readFilesIfPresent(model);
    if (plan.model->config.empty())
      return;
    Json config = parseJsonObject(plan.model->config, "the plan's config");
    files["config.json"] = config.dump(2) + "\n";
    if (config["torch_dtype"] == "bfloat16")
      type = StoredType::BF16;
    else if (config["torch_dtype"] == "float16")
      type = StoredType::F16;
  }

  void read(const Parameter &parameter, int64_t start,
            std::span<float> values) const override {
    Random own = random.fork(hashBytes(
        parameter.origin.empty() ? parameter.name : parameter.origin));
    start += parameter.checkpoint_start;
    for (float &value : values) {
      value = parameter.init_mean +
              parameter.init_deviation * own.normal(start) +
              parameter.init_bound * own.uniform(~start);
      ++start;
    }
  }

  StoredType typeOf(const Parameter &parameter) const override {
    return parameter.is_buffer ? StoredType::F32 : type;
  }

private:
  Random random;
  StoredType type = StoredType::F32;
};

} // namespace

void WeightSource::checkIntact() const {
  if (std::optional<ChangedFile> change = findChange();
      change && change->isOverwritten)
    throw failure("{} was overwritten during the run, which still needs its "
                  "weights. Put the first weights back.",
                  change->path.string());
}

void WeightSource::checkTrained(const Parameter &parameter, int64_t start,
                                std::span<const float> trained) const {
  if (std::ranges::all_of(trained, [](float x) { return std::isfinite(x); }))
    return;
  std::vector<float> first(trained.size());
  read(parameter, start, first);
  for (size_t index = 0; index < first.size(); ++index)
    if (std::isfinite(first[index]) && !std::isfinite(trained[index]))
      throw failure(
          "{} holds NaN or infinity, so nothing is saved. Lower --lr.",
          printable(parameter.name));
}

std::string checksumOf(const ModelFiles &files) {
  Hasher hasher;
  for (const auto &[name, bytes] : files) {
    hasher.add(name);
    hasher.add(bytes);
  }
  return formatHash(hasher.finish());
}

void writeModelFiles(const ModelFiles &files, const Path &folder) {
  for (const auto &[name, bytes] : files) {
    create_directories((folder / name).parent_path());
    AtomicFile file(folder / name);
    file.writeAt(0, bytes);
    file.commit();
    syncPath((folder / name).parent_path());
  }
}

std::unique_ptr<WeightSource> makeRandomWeights(const Plan &plan,
                                                uint64_t seed) {
  return std::make_unique<RandomWeights>(plan, seed);
}

static std::string hashSamples(const Parts &parameters,
                               const WeightSource &source) {
  constexpr int64_t sampleSize = 256;
  uint64_t sum = 0;
  for (const Parameter *each : parameters) {
    const Parameter &parameter = *each;
    std::vector<float> values(
        std::min(sampleSize, elementCount(parameter.master->global_shape)));
    source.read(parameter, 0, values);
    Hasher hasher;
    hasher.add(parameter.name);
    hasher.add(std::span<const float>(values));
    // ZeRO lists the parameters in another order.
    sum += hasher.finish();
  }
  source.release();
  return formatHash(sum);
}

std::string sampleWeights(const Plan &plan, const WeightSource &source) {
  // Random values are not sampled, since their last bit may depend on the host.
  if (source.seed)
    return "random";
  Parts sampled;
  for (const Parameter &parameter : plan.parameters)
    if (!parameter.is_head && parameter.adapts.empty())
      sampled.push_back(&parameter);
  return hashSamples(sampled, source);
}

std::string sampleAdapters(const Plan &plan, const WeightSource &source) {
  // A new adapter's A is random, and its B is zero.
  Parts sampled;
  for (const auto &[name, adapter] : findAdapters(plan))
    sampled.insert(sampled.end(), adapter.up.begin(), adapter.up.end());
  return hashSamples(sampled, source);
}

void loadWeights(const Plan &plan, const WeightSource &source,
                 Executor &executor, int rank) {
  Mesh mesh(plan);
  for (const Parameter &parameter : plan.parameters) {
    if (parameter.master->nf4_span > 0)
      loadQuantised(parameter, source, mesh, executor, rank);
    else
      fillShard(*parameter.master, mesh, executor, rank,
                [&](int64_t start, std::span<float> values) {
                  source.read(parameter, start, values);
                });
    source.release();
  }
  source.checkIntact();
}

} // namespace sprun
