// Finds each of a plan's parameters among the tensors of a Hugging Face folder.

#include "model/GrownVocabulary.h"
#include "model/ModelFolder.h"
#include "model/Peft.h"
#include "model/StoredExperts.h"
#include "plan/StoredTensors.h"
#include "support/Json.h"
#include "support/ModelLocation.h"
#include "support/Text.h"

#include <fmt/ranges.h>

#include <list>
#include <ranges>
#include <set>

namespace sprun {
namespace {

class Pretrained final : public WeightSource {
public:
  /// `adapterFolder` is one whose tensors come before the model's, or empty.
  Pretrained(const Plan &plan, const Path &folder, const Path &adapterFolder,
             std::optional<Quantisation> quantisation, uint64_t seed)
      : folder(folder), wasImported(!plan.model->facts.empty()),
        isWidened(quantisation), vocabulary(plan),
        fresh(makeRandomWeights(plan, seed)) {
    files = readModelFiles(folder);
    if (!adapterFolder.empty())
      takeAdapter(plan, adapterFolder);
    for (const Path &path : findWeightFiles(folder))
      open(path, "");
    if (quantisation && quantisation->isMxfp4)
      joinMxfp4(unclaimed);
    else if (quantisation)
      attachScales(unclaimed, quantisation->fp8);
    copyOrigins(plan);
    dropReplaced(plan);
    std::set<std::string> heads;
    for (const Parameter &parameter : plan.parameters) {
      if (tensors.contains(parameter.name) || claim(parameter) ||
          !parameter.adapts.empty())
        continue;
      if (!parameter.is_head || parameter.is_frozen)
        throw badInput("{}: the weights have no tensor {}{}", folder.string(),
                       printable(parameter.name),
                       parameter.is_head
                           ? ", and under LoRA that head is not trained"
                           : "");
      heads.insert(printable(parameter.name));
    }
    for (const Parameter &parameter : plan.parameters)
      if (!usualType && !parameter.is_head && parameter.adapts.empty())
        usualType = tensors.at(parameter.name).floatType();
    if (!heads.empty())
      notices.push_back(
          fmt::format("{} has no {}, so that head starts from random weights",
                      folder.string(), fmt::join(heads, ", ")));
    std::erase_if(unclaimed, [&](const auto &entry) {
      return tensors.contains(entry.first);
    });
    takeCarried(*plan.model);
    if (!unclaimed.empty())
      notices.push_back(fmt::format(
          "{} has {} that the model does not use, such as {}", folder.string(),
          formatCount(std::ssize(unclaimed), "tensor"),
          printable(unclaimed.begin()->first)));
  }

  void read(const Parameter &parameter, int64_t start,
            std::span<float> values) const override {
    auto found = tensors.find(parameter.name);
    if (found == tensors.end())
      return fresh->read(parameter, start, values);
    if (parameter.experts)
      return experts.at(parameter.name).read(start, values);
    start += parameter.checkpoint_start;
    if (!parameter.is_transposed)
      return vocabulary.read(parameter.name, found->second, start, values);
    int64_t in = parameter.checkpoint_shape[0],
            out = parameter.checkpoint_shape[1];
    while (!values.empty()) {
      int64_t count = std::min(std::ssize(values), in - start % in);
      found->second.read(start % in * out + start / in, values.first(count),
                         out);
      values = values.subspan(count);
      start += count;
    }
  }

  void release() const override {
    for (const SafetensorsFile &file : opened)
      file.releasePages();
  }

  std::optional<ChangedFile> findChange() const override {
    std::optional<ChangedFile> replaced;
    for (const SafetensorsFile &file : opened) {
      std::optional<ChangedFile> change = file.watch().findChange();
      // Each of that check's samples can map a huge page of the file.
      file.releasePages();
      if (change && change->isOverwritten)
        return change;
      if (change)
        replaced = change;
    }
    return replaced;
  }

  StoredType typeOf(const Parameter &parameter) const override {
    if (isWidened && !parameter.is_buffer)
      return StoredType::BF16;
    auto found = tensors.find(parameter.name);
    return (found == tensors.end() || (!adapter.empty() && !parameter.is_frozen)
                ? usualType
                : found->second.floatType())
        .value_or(StoredType::F32);
  }

  /// Carried tensors and experts' parts keep their names, and a loader may not
  /// take a mixture of older names and newer ones.
  std::string nameOf(const Parameter &parameter) const override {
    auto found = storedNames.find(parameter.name);
    return (carried.empty() && !isByExpert) || found == storedNames.end()
               ? parameter.name
               : found->second;
  }

  ExpertLayout layoutOf(const Parameter &parameter) const override {
    auto found = experts.find(parameter.name);
    return found == experts.end() ? ExpertLayout(parameter)
                                  : found->second.layout;
  }

private:
  /// An untied head starts as the model's embedding, not as an adapter's.
  void copyOrigins(const Plan &plan) {
    for (const Parameter &copy : plan.parameters) {
      const Parameter *origin = copy.origin.empty()
                                    ? nullptr
                                    : findNamed(plan.parameters, copy.origin);
      if (!origin || tensors.contains(copy.name) || claim(copy))
        continue;
      for (const std::string &name : listSpellings(*origin, wasImported))
        if (auto found = unclaimed.find(name); found != unclaimed.end())
          unclaimed.emplace(copy.name, found->second);
    }
  }

  /// What an adapter has trained takes the place of the model's own tensor.
  void dropReplaced(const Plan &plan) {
    for (const Parameter &parameter : plan.parameters)
      if (tensors.contains(parameter.name))
        for (auto names = listSpellings(parameter, wasImported);
             const std::string &name : std::views::reverse(names))
          if (unclaimed.erase(name))
            storedNames[parameter.name] = name;
  }

  void open(const Path &path, std::string_view prefix) {
    SafetensorsFile &file = opened.emplace_back(path);
    file.watch().trackChanges();
    for (const auto &[name, tensor] : file.tensors())
      if (!unclaimed
               .try_emplace(
                   name.substr(name.starts_with(prefix) ? prefix.size() : 0),
                   tensor, &file)
               .second)
        throw badInput("{}: tensor {} is in another shard too", path.string(),
                       printable(name));
  }

  /// Leaving out any of its tensors would give another model.
  void takeAdapter(const Plan &plan, const Path &from) {
    for (auto &[name, bytes] : readModelFiles(from))
      files[name] = std::move(bytes);
    adapter = canonical(from);
    if (exists(from / peft::modelConfigName))
      files["config.json"] = readFile(from / peft::modelConfigName);
    open(from / peft::weightsName, peft::prefix);
    std::erase_if(unclaimed, [](const auto &entry) {
      return peft::isSpareCopy(entry.first);
    });
    for (const Parameter &parameter : plan.parameters) {
      if (parameter.is_frozen)
        continue;
      std::vector<std::string> names = peft::listSavedNames(parameter);
      auto found = std::ranges::count_if(names, [&](const std::string &name) {
        return unclaimed.contains(name);
      });
      if (found > 0 && found < std::ssize(names) && !peft::keepsTies(from))
        throw badInput("{}: has trained only one of {}, which the plan ties. "
                       "Compile it with --untie-embeddings.",
                       from.string(), fmt::join(names, " and "));
      claim(parameter);
    }
    if (!unclaimed.empty())
      throw badInput("{}: has the tensor {}, which the plan does not train. "
                     "To take the adapter's settings, give its folder to spcc "
                     "as the MODEL. Embeddings and heads cannot have adapters.",
                     from.string(), printable(unclaimed.begin()->first));
    int64_t missing = 0;
    for (const auto &[name, pair] : findAdapters(plan)) {
      bool hasDown = tensors.contains(pair.down.front()->name);
      if (hasDown != tensors.contains(pair.up.front()->name))
        throw badInput("{}: has only one of the two matrices for {}",
                       from.string(), printable(name));
      missing += !hasDown;
    }
    if (missing > 0)
      notices.push_back(fmt::format(
          "{} leaves out {} that the plan adapts, whose adapters start at zero",
          from.string(), formatCount(missing, "layer")));
  }

  void takeCarried(const schema::ModelT &described) {
    std::erase_if(unclaimed, [&](const auto &entry) {
      auto starts = [&](const std::string &prefix) {
        return entry.first.starts_with(prefix);
      };
      return std::ranges::any_of(described.carried, starts) &&
             std::ranges::none_of(described.dropped, starts) &&
             carried.emplace(entry).second;
    });
    if (!carried.empty())
      notices.push_back(fmt::format(
          "{} has {} outside the text model, such as {}, which an exported "
          "model keeps untrained",
          folder.string(), formatCount(std::ssize(carried), "tensor"),
          printable(carried.begin()->first)));
  }

  bool claimExperts(const Parameter &parameter) {
    std::optional stored =
        StoredExperts::claim(parameter, wasImported, unclaimed);
    if (!stored)
      return false;
    isByExpert |= !stored->layout.names.empty();
    tensors.try_emplace(parameter.name, stored->tensors.front());
    storedNames.try_emplace(parameter.name, stored->name);
    experts.try_emplace(parameter.name, std::move(*stored));
    return true;
  }

  /// A tied tensor may be stored under any of its names, or under several.
  bool claim(const Parameter &parameter) {
    if (parameter.experts)
      return claimExperts(parameter);
    for (const std::string &name : listSpellings(parameter, wasImported)) {
      auto node = unclaimed.extract(name);
      if (!node)
        continue;
      const FoundTensor &tensor = node.mapped();
      checkWeight(name, tensor,
                  vocabulary.grow(tensor.shape, parameter.checkpoint_shape),
                  parameter.checkpoint_shape);
      if (tensors.try_emplace(parameter.name, tensor).first->second.bytes !=
          tensor.bytes)
        throw badInput("{} differs from {}, which the config ties it to. Untie "
                       "them in the config, or give spcc --untie-embeddings, "
                       "and compile again.",
                       locate(name, tensor), printable(parameter.name));
      storedNames.try_emplace(parameter.name, name);
    }
    return tensors.contains(parameter.name);
  }

  Path folder;
  bool wasImported, isWidened, isByExpert = false;
  GrownVocabulary vocabulary;
  /// That of the model's first tensor, which a new head takes.
  std::optional<StoredType> usualType;
  std::unique_ptr<WeightSource> fresh;
  std::list<SafetensorsFile> opened;
  FoundTensors unclaimed;
  /// These three are by the parameter's name.
  std::map<std::string, StoredTensor> tensors;
  std::map<std::string, std::string> storedNames;
  std::map<std::string, StoredExperts> experts;
};

} // namespace

std::unique_ptr<WeightSource> openPretrained(const Plan &plan,
                                             const std::string &model,
                                             uint64_t seed,
                                             bool needsGradients) {
  Path adapter = isAdapterFolder(model) ? model : "";
  std::string base = adapter.empty() ? model : peft::readBase(plan, adapter);
  ModelLocation location;
  std::optional<Quantisation> quantisation;
  // The weights of a graph that was written by hand need no config.
  if (std::error_code ignored;
      plan.model->facts.empty() && exists(Path(base), ignored)) {
    location.source = location.folder = canonical(Path(base));
  } else {
    location = locateModel(base);
    if (location.folder.empty())
      throw badInput("{}: is a config, which has no weights. Give --weights a "
                     "model's folder, or --init random.",
                     base);
    checkConfig(plan, location.config, needsGradients);
    quantisation =
        readQuantisation(readJsonObject(location.config), location.config);
  }
  auto weights = std::make_unique<Pretrained>(plan, location.folder, adapter,
                                              quantisation, seed);
  weights->model = location.source;
  return weights;
}

} // namespace sprun
