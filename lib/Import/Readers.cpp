#include "Readers.h"

#include "schema/kernels/Declaration.h"
#include "support/Json.h"
#include "support/Text.h"

using sprun::Json;

namespace spcc::import {

Dim divideIntoHeads(Config &config, const Key &headsKey, Dim embed, Dim heads) {
  if (embed.extent % (2 * heads.extent) != 0)
    throw config.refuse(headsKey,
                        fmt::format("it must divide the hidden size, {}, "
                                    "into heads of an even size",
                                    embed.extent));
  return {"head_size", embed.extent / heads.extent};
}

std::optional<int64_t> readPaddingIndex(Config &config, Dim vocab,
                                        std::optional<int64_t> fallback) {
  // The padding index affects only gradients, and the export of a reward model
  // may have another one, so evaluation does not compare it.
  auto scope = config.readAs(Matters::InTraining);
  std::optional<int64_t> index =
      config.optionalInteger("pad_token_id?", fallback);
  if (!index)
    return std::nullopt;
  if (*index < -vocab.extent || *index >= vocab.extent)
    throw config.refuse(
        "pad_token_id",
        fmt::format("it must be below vocab_size, {}", vocab.extent));
  // As in torch.nn.Embedding, a negative index counts from the end.
  return (*index + vocab.extent) % vocab.extent;
}

double readDropout(Config &config, const Key &key, double fallback) {
  auto scope = config.readAs(Matters::Never);
  double probability = config.real(key, fallback);
  if (probability >= 1)
    throw config.refuse(key, "it must be below 1");
  return probability;
}

graph::Function readActivation(Config &config, const Key &key,
                               const std::string &fallback) {
  using enum graph::Function;
  const std::map<llvm::StringRef, graph::Function> functions = {
      {"gelu", Gelu},         {"gelu_fast", GeluTanh},
      {"gelu_new", GeluTanh}, {"gelu_pytorch_tanh", GeluTanh},
      {"relu", Relu},         {"silu", Silu},
      {"swish", Silu},        {"tanh", Tanh}};
  return functions.at(config.choice(
      key, fallback, llvm::to_vector(llvm::make_first_range(functions))));
}

double readSoftCap(Config &config, const std::string &name,
                   std::optional<double> fallback) {
  Key key = {name + "?"};
  Json cap = config.read(key, fallback ? Json(*fallback) : Json());
  if (cap.is_null())
    return 0;
  if (!cap.is_number() || !sprun::kernels::isSoftCap(cap.get<double>()))
    throw config.refuse(key, "it must be null, or from 1e-6 to 1e6");
  return cap.get<double>();
}

int64_t readWindowSize(Config &config, std::optional<int64_t> fallback) {
  constexpr const char *key = "sliding_window?";
  std::optional<int64_t> window = config.optionalInteger(key, fallback);
  if (window && (*window < 1 || *window > INT32_MAX))
    throw config.refuse(key, "it must be null, or from 1 to 2^31 - 1");
  return window.value_or(0);
}

std::vector<bool>
readRecurrentLayers(Config &config, int64_t layers, const std::string &name,
                    llvm::function_ref<bool(int64_t layer)> recurs) {
  constexpr const char *key = "layer_types";
  const std::string full = "full_attention";
  Json implied = Json::array();
  for (int64_t layer = 0; layer < layers; ++layer)
    implied.push_back(recurs(layer) ? name : full);
  Json types = config.read(key, implied);
  if (!types.is_array() || std::ssize(types) != layers)
    throw config.refuse(key, fmt::format("it must list the {} layers", layers));
  std::vector<bool> isRecurrent;
  for (const Json &type : types) {
    if (type != full && type != name)
      throw config.refuse(key,
                          fmt::format("{} is not supported. Supported: {}, {}.",
                                      sprun::excerpt(type), full, name));
    isRecurrent.push_back(type == name);
  }
  return isRecurrent;
}

std::vector<int64_t>
readWindows(Config &config, int64_t layers, int64_t window,
            llvm::function_ref<bool(int64_t layer)> slides) {
  constexpr const char *key = "layer_types";
  const Json full = "full_attention", sliding = "sliding_attention";
  Json implied = Json::array();
  for (int64_t layer = 0; layer < layers; ++layer)
    implied.push_back(window > 0 && slides(layer) ? sliding : full);
  Json types = config.read(key, implied);
  if (!types.is_array() || std::ssize(types) != layers)
    throw config.refuse(key, fmt::format("it must list the {} layers", layers));
  std::vector<int64_t> windows;
  for (const Json &type : types) {
    if (type != full && type != sliding)
      throw config.refuse(key, fmt::format("{} is not supported. Supported: "
                                           "full_attention, sliding_attention.",
                                           sprun::excerpt(type)));
    if (type == sliding && window == 0)
      throw config.refuse(
          key, "a sliding layer needs a sliding_window that is in use");
    windows.push_back(type == sliding ? window : 0);
  }
  return windows;
}

void exportClasses(Config &config, const std::vector<std::string> &names) {
  Json byId, byName;
  for (auto [id, name] : llvm::enumerate(names)) {
    byId[std::to_string(id)] = name;
    byName[name] = id;
  }
  config.editExport("num_labels", nullptr);
  config.editExport("id2label", byId);
  config.editExport("label2id", byName);
}

Dim readClasses(Config &config) {
  constexpr int64_t maxClasses = 1 << 20;
  // The runtime checks the shape of the weights' head instead.
  auto scope = config.readAs(Matters::Never);
  config.choice("problem_type", "single_label_classification",
                {"single_label_classification"});
  config.checkObject("id2label");
  const Json *known = config.peek("id2label");
  int64_t own = config.count("num_labels", known ? std::ssize(*known) : 2);

  const sprun::ImportOptions &options = config.options;
  std::vector<std::string> names = options.labelNames.valueOr({});
  int64_t count =
      options.numLabels.valueOr(names.empty() ? own : std::ssize(names));
  if (count < 2 || count > maxClasses)
    throw sprun::badInput(
        "--task classify takes from 2 to {} labels, not {}. Give --num-labels.",
        sprun::formatCount(maxClasses), count);
  if (!names.empty() && std::ssize(names) != count)
    throw sprun::badInput("{} has {}, but --num-labels is {}",
                          options.labelNames.origin(),
                          sprun::formatCount(std::ssize(names), "name"), count);
  if (names.empty() && (count != own || !known))
    for (int64_t id = 0; id < count; ++id)
      names.push_back(fmt::format("LABEL_{}", id));
  if (!names.empty())
    exportClasses(config, names);
  return {"classes", count};
}

} // namespace spcc::import
