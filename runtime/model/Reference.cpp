#include "model/Reference.h"

#include "model/Peft.h"
#include "support/Json.h"
#include "support/ModelLocation.h"
#include "support/Text.h"

namespace sprun {

namespace {

class WithoutAdapters final : public WeightSource {
public:
  explicit WithoutAdapters(const WeightSource &base) : base(base) {
    model = base.model;
    seed = base.seed;
  }

  void read(const Parameter &parameter, int64_t start,
            std::span<float> values) const override {
    if (parameter.adapts.empty())
      base.read(parameter, start, values);
    else
      std::ranges::fill(values, 0.0F);
  }
  void release() const override { base.release(); }
  StoredType typeOf(const Parameter &parameter) const override {
    return base.typeOf(parameter);
  }

private:
  const WeightSource &base;
};

} // namespace

std::unique_ptr<WeightSource> viewWithoutAdapters(const WeightSource &weights) {
  return std::make_unique<WithoutAdapters>(weights);
}

void checkSharesBase(const Plan &plan, const WeightSource &reference,
                     const WeightSource &weights, std::string_view origin) {
  if (peft::hasAdapters(plan) &&
      (reference.seed != weights.seed ||
       sampleWeights(plan, reference) != sampleWeights(plan, weights)))
    throw badInput(
        "{}: under LoRA, the reference must be the model that is adapted, or "
        "an adapter of it. For another, compile without --lora-rank.",
        origin);
  for (const Parameter &parameter : plan.parameters) {
    if (!parameter.is_buffer)
      continue;
    std::vector<float> theirs(elementCount(parameter.master->global_shape)),
        own = theirs;
    reference.read(parameter, 0, theirs);
    weights.read(parameter, 0, own);
    if (theirs != own)
      throw badInput(
          "{}: its {} differs from the model's. That is not trained, so the "
          "model and its reference share one.",
          origin, printable(parameter.name));
  }
}

std::string describeReference(const WeightSource &reference) {
  Json record =
      reference.seed
          ? Json{{"seed", *reference.seed}}
          : Json{{"weights", reference.adapter.empty() ? reference.model
                                                       : reference.adapter}};
  return record.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::unique_ptr<WeightSource> openRecordedReference(const Plan &plan,
                                                    const WeightSource &tuned) {
  if (tuned.seed)
    return nullptr;
  Path folder = tuned.adapter.empty() ? tuned.model : tuned.adapter;
  Path path = (exists(folder) ? folder : locateModel(tuned.model).folder) /
              referenceFileName;
  if (!exists(path))
    return nullptr;
  Json record = readJsonObject(path);
  if (record["seed"].is_number_unsigned())
    return makeRandomWeights(plan, record["seed"]);
  try {
    if (!record["weights"].is_string())
      throw badInput("it has no weights and no seed");
    std::unique_ptr<WeightSource> reference = openPretrained(
        plan, record["weights"], /*seed=*/0, /*needsGradients=*/false);
    checkSharesBase(plan, *reference, tuned,
                    record["weights"].get<std::string>());
    return reference;
  } catch (const Error &error) {
    throw badInput("{}: the reference that it names cannot be opened, so give "
                   "--reference-weights. The cause: {}",
                   path.string(), error.what());
  }
}

} // namespace sprun
