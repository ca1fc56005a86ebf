#include "checkpoint/WeightSource.h"

#include "checkpoint/ModelFolder.h"
#include "exec/Shards.h"
#include "plan/TrainingContract.h"
#include "support/Hash.h"
#include "support/Json.h"
#include "support/ModelLocation.h"
#include "support/Random.h"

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
    Random own = random.fork(hashBytes(parameter.name));
    start += parameter.checkpoint_start;
    for (float &value : values) {
      value = parameter.init_mean +
              parameter.init_deviation * own.normal(start) +
              parameter.init_bound * own.uniform(~start);
      ++start;
    }
  }

  StoredType typeOf(const Parameter &) const override { return type; }

private:
  Random random;
  StoredType type = StoredType::F32;
};

} // namespace

std::unique_ptr<WeightSource> makeRandomWeights(const Plan &plan,
                                                uint64_t seed) {
  return std::make_unique<RandomWeights>(plan, seed);
}

void loadWeights(const Plan &plan, const WeightSource &source,
                 Executor &executor, int rank) {
  Mesh mesh(plan);
  for (const Parameter &parameter : plan.parameters) {
    fillShard(*parameter.master, mesh, executor, rank,
              [&](int64_t start, std::span<float> values) {
                source.read(parameter, start, values);
              });
    source.release();
  }
}

} // namespace sprun
