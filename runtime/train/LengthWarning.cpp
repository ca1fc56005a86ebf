#include "train/LengthWarning.h"

#include "support/JsonLine.h"
#include "support/Text.h"

namespace sprun {

void LengthWarning::check(const DataCounts &counts) {
  int64_t trained = plan.model->trained_length;
  if (trained <= 0 || counts.longest <= trained ||
      std::exchange(hasWarned, true))
    return;
  // Where the model has YaRN, the new factor replaces its own.
  Json config =
      Json::parse(plan.model->config, nullptr, /*allow_exceptions=*/false);
  if (config.contains("text_config"))
    config = Json(config["text_config"]);
  auto find = [&](const std::string &key) {
    const std::string paths[] = {"rope_scaling." + key,
                                 "rope_parameters.full_attention." + key};
    return findFirst(config, paths).value;
  };
  const Json *scaling = find("rope_type"),
             *length = find("original_max_position_embeddings");
  bool hasYarn = scaling && *scaling == "yarn" && length &&
                 length->is_number() && *length >= 1 && *length <= INT32_MAX;
  int64_t factor =
      (counts.longest - 1) / (hasYarn ? length->get<int64_t>() : trained) + 1;
  console.warn(fmt::format(
      "a document has {}, and the model's rotary positions are made for {}. To "
      "extend them with YaRN{}, compile with --rope-scaling '{}'.",
      formatCount(counts.longest, "token"), formatCount(trained),
      scaling && *scaling != "default" ? ", in place of their own scaling" : "",
      formatJsonLine({{"rope_type", "yarn"}, {"factor", factor}})));
}

} // namespace sprun
