#include "train/Corpus.h"

#include "data/StoreOrigin.h"
#include "model/ExportedConfig.h"
#include "model/ModelFolder.h"
#include "model/TokenizerMatch.h"
#include "options/MissingInputs.h"
#include "plan/TrainingContract.h"
#include "support/Hash.h"
#include "support/Json.h"
#include "support/Text.h"
#include "train/DataRules.h"
#include "train/LossOptions.h"
#include "world/Agreement.h"

namespace sprun {
namespace {

constexpr std::string_view readingData = "the reading of the data";

/// PATH or PATH:WEIGHT. A name that exists is a path, colon and all.
std::pair<std::string, std::optional<double>>
splitWeight(const std::string &text) {
  size_t colon = text.rfind(':');
  std::error_code ignored;
  if (colon == std::string::npos || exists(Path(text), ignored))
    return {text, std::nullopt};
  std::optional<double> weight = parseReal(text.substr(colon + 1));
  if (!weight || *weight <= 0)
    throw badInput("{}: no such file or folder, and '{}' is no weight: that is "
                   "a number above 0",
                   text, text.substr(colon + 1));
  return {text.substr(0, colon), weight};
}

/// Returns whether the tokenizer has changed.
bool adopt(const StoreTokenizer &tokenizer, const Plan &plan,
           ModelFiles &model) {
  bool hasChanged = adoptTokenizer(tokenizer, model);
  if (plan.model->head == Head::NextToken || !tokenizer.specialIds.empty())
    addStopTokens(tokenizer, model);
  // transformers finds a sequence's last token by the config's pad token.
  if (auto pad = tokenizer.specialIds.find("pad_token_id");
      pad != tokenizer.specialIds.end() && plan.model->head == Head::LastToken)
    editConfig(model, Json{{pad->first, pad->second}}.dump());
  return hasChanged;
}

/// A store holds classes as numbers, and the export takes their names from the
/// plan, so the two must list the names in one order.
void checkLabelNames(const Plan &plan, const std::string &path,
                     const std::string &stored) {
  const schema::OptionT *compiled = findNamed(plan.options, "label-names");
  if (compiled && !stored.empty() && compiled->value != stored)
    throw badInput(
        "{}: was made with the labels {}, but the plan was compiled with {}",
        path, printable(stored), printable(compiled->value));
}

std::string describeSkipped(const JsonLinesReader &reader) {
  return fmt::format("skipped {}; the first is {}",
                     formatCount(reader.skipped(), "bad record"),
                     reader.firstProblem());
}

} // namespace

bool namesPipe(const AnyOption &paths) {
  return paths.given() &&
         std::ranges::any_of(paths.texts(), [](const std::string &text) {
           return isPipe(splitWeight(text).first);
         });
}

std::vector<std::string> listIgnoredOptions(const DataOptions &options,
                                            const BatchShape &shape) {
  const TrainingTask &task = shape.task;
  std::vector<std::string> lines;
  auto check = [&](const AnyOption &option, bool isUsed) {
    if (option.given() && !isUsed)
      lines.push_back(fmt::format("{} is ignored, since the plan's task is {}",
                                  option.origin(), task.traits.name));
  };
  check(options.beta, task.traits.usesBeta || shape.settings.contains("beta"));
  check(options.maskTokenId, task.traits.masksTokens);
  if (*options.longRecords == choice::LongRecords::Split &&
      (task.traits.ranksAnswers || !task.traits.labelsAreTokens))
    lines.push_back(fmt::format("{} split is ignored, since the plan's task is "
                                "{}: a long record is truncated",
                                options.longRecords.origin(),
                                task.traits.name));
  return lines;
}

Corpus::Corpus(const Plan &plan, World &world, WeightSource &weights,
               const DataOptions &options, const AnyOption &data, Use use,
               uint64_t seed, std::optional<bool> sharedBefore)
    : plan(plan), world(world), isMadeByJobFile(!data.makingCommand().empty()) {
  BatchShape shape(plan);
  together(world, "the check of the options", [&] {
    checkLossOptions(options, shape);
    recordRules = makeRecordRules(shape, chooseLossSettings(options));
  });
  recordRules.skipsBadRecords = *options.skipBadRecords;
  recordRules.model = weights.model;
  recordRules.onlyScores = use == Scoring;
  recordRules.keepsLines = use == Scoring && world.isRoot();
  PackingRules rules = makePackingRules(
      shape, options, /*scoresRecords=*/use == Evaluation || use == Scoring);
  auto decideSharing = [&] {
    rules.sharesPrefixes =
        chooseSharing(shape, options,
                      sharedBefore.value_or(shape.task.traits.sharesPrefixes ||
                                            hasTurnsApart));
  };
  if (std::optional<std::string> line = findIgnoredSharing(shape, options);
      line && use != Validation)
    warnings.push_back(*line);
  std::vector<Mixture::Part> parts;
  bool mayStream = *options.streaming && use != Validation, isStream = false;
  together(world, readingData, [&] {
    for (const std::string &text : data.texts()) {
      auto [path, weight] = splitWeight(text);
      // Only the root reads a stream, so other hosts need not have the file.
      if (world.isRoot())
        checkDataExists(data, path, weights.model, shape.task.traits.name);
      paths.push_back(path);
      parts.emplace_back(nullptr, weight);
      isStream |= isPipe(path) || (mayStream && !is_directory(Path(path)));
    }
    if (isStream && paths.size() > 1)
      throw badInput("{}: a stream cannot be mixed with other data. Make a "
                     "store of it with spdata.",
                     data.origin());
    if (!shape.task.traits.masksTokens)
      return;
    auto store = std::ranges::find_if(paths, TokenStore::isOne);
    rules.masking = chooseMasking(
        shape, options,
        store == paths.end() ? weights.files
                             : readModelFiles(Path(*store) / "tokenizer"));
  });
  std::optional<uint64_t> order;
  if (use == Training)
    order = seed;

  if (broadcastNumber(world, isStream, readingData)) {
    decideSharing();
    stream = std::make_unique<RecordStream>(paths[0], recordRules, rules, order,
                                            world);
    parts[0].dataset = stream->takeIfShort();
    if (!parts[0].dataset)
      return;
  }
  together(world, readingData, [&] {
    for (size_t part = 0; part < parts.size(); ++part)
      if (!parts[part].dataset)
        parts[part].dataset = open(paths[part], weights.files, use);
    decideSharing();
    mixture = std::make_unique<Mixture>(parts, rules, order);
    recordsHash = mixture->hashRecords();
  });
  checkSame(world, "other data in " + data.origin(), formatHash(recordsHash));
}

std::shared_ptr<const Dataset> Corpus::open(const std::string &path,
                                            ModelFiles &model, Use use) {
  if (TokenStore::isOne(path)) {
    auto store = std::make_shared<TokenStore>(path, recordRules);
    checkLabelNames(plan, path, store->labelNames());
    hasTurnsApart |= store->hasTurnsApart();
    // Only the root exports, and all ranks have the same store.
    if (!world.isRoot())
      return store;
    checkTokenizer(store->tokenizer(), model);
    if (use != Training)
      return store;
    bool isAdopted = adopt(store->tokenizer(), plan, model);
    if (isAdopted && !tokenizerSource.empty())
      warnings.push_back(fmt::format("{} and {} were made with different "
                                     "tokenizers or chat templates, and the "
                                     "export gets that of {}",
                                     tokenizerSource, path, path));
    if (isAdopted || tokenizerSource.empty())
      tokenizerSource = path;
    return store;
  }
  if (is_directory(Path(path)))
    throw badInput("{}: is a folder with no manifest.json, so it is no token "
                   "store.\n{}",
                   path, suggestTokenizing(path, recordRules));
  auto dataset = std::make_shared<MemoryDataset>(path);
  JsonLinesReader reader(path, recordRules);
  while (reader.readInto(*dataset))
    continue;
  if (reader.skipped())
    notes.push_back(describeSkipped(reader));
  return dataset;
}

WindowSource &Corpus::source() const {
  if (mixture)
    return *mixture;
  return *stream;
}

std::vector<std::string> Corpus::describe() const {
  if (!mixture)
    return {"a stream from " + displayName(paths[0])};
  std::vector<std::string> lines = {mixture->counts()->describe()};
  for (size_t part = 0; paths.size() > 1 && part < paths.size(); ++part)
    lines.push_back(fmt::format("{} from {}",
                                formatCount(mixture->drawsFrom(part), "record"),
                                paths[part]));
  return lines;
}

std::vector<std::string> Corpus::listWarnings(const JobFile &jobFile) const {
  std::vector<std::string> lines = warnings;
  for (const std::string &path : paths)
    if (auto line = findStaleness(path, isMadeByJobFile ? jobFile : JobFile()))
      lines.push_back(*line);
  return lines;
}

void Corpus::reportSkipped(const Notify &notify) const {
  for (const std::string &note : notes)
    notify(note);
  if (stream && stream->reader() && stream->reader()->skipped())
    notify(describeSkipped(*stream->reader()));
}

} // namespace sprun
