#include "train/Job.h"

#include "data/JsonLines.h"
#include "support/Text.h"
#include "world/Host.h"

namespace sprun {
namespace {

std::unique_ptr<WeightSource> chooseWeights(const Options &options,
                                            const Plan &plan) {
  auto open = [&](const Setting &setting) {
    return openPretrained(plan, setting.value);
  };
  for (const Settings *settings :
       {&options.commandLine(), &options.jobFile()}) {
    // What a job file trains is what it evaluates.
    if (options.command() == Eval && settings->contains("out"))
      return open(settings->at("out"));
    if (settings->contains("init") && settings->contains("weights"))
      throw badInput("{} and {} are both given. Keep one.",
                     settings->at("init").origin,
                     settings->at("weights").origin);
    if (settings->contains("init"))
      return makeRandomWeights(plan, options.integer("seed"));
    if (settings->contains("weights"))
      return open(settings->at("weights"));
  }
  if (const Setting *model = options.find("model");
      model && !model->value.ends_with(".mlir"))
    return open(*model);
  if (plan.model->source.empty())
    throw badInput("the plan was compiled from a file, not from a model with "
                   "weights. Give --weights MODEL, or --init random.");
  return openPretrained(plan, plan.model->source);
}

LongRecords parseLongRecords(std::string_view word) {
  return word == "split"      ? LongRecords::Split
         : word == "truncate" ? LongRecords::Truncate
         : word == "refuse"   ? LongRecords::Refuse
                              : LongRecords::Auto;
}

} // namespace

std::string Corpus::describe() const {
  int64_t tokens = 0, targets = 0;
  for (const Sequence &sequence : sequences.all) {
    tokens += sequence.length;
    targets += sequence.targets;
  }
  std::string text =
      fmt::format("{}, {}, {}", formatCount(dataset.size(), "record"),
                  formatCount(tokens, "token"), formatCount(targets, "label"));
  if (sequences.splitRecords)
    text += fmt::format("; {} split",
                        formatCount(sequences.splitRecords, "long record"));
  if (sequences.truncatedRecords)
    text += fmt::format("; {} truncated, which drops {}",
                        formatCount(sequences.truncatedRecords, "long record"),
                        formatCount(sequences.droppedTokens, "token"));
  return text;
}

Job::Job(const Options &options, const Plan &plan, World &world)
    : options(options), plan(plan), world(world), mesh(plan), shape(plan) {
  together(world, "the check of the weights",
           [&] { source = chooseWeights(options, plan); });
}

Corpus Job::readCorpus(const std::string &path) const {
  constexpr std::string_view purpose = "the reading of the data";
  // A pipe can be read only once, so the root reads it for all.
  std::string piped;
  bool isPiped = isPipe(path);
  if (isPiped) {
    together(world, purpose, [&] {
      if (world.isRoot())
        piped = path == "-" ? readStandardInput() : readFile(path);
    });
    broadcast(world, piped, purpose);
  }

  Corpus corpus{Dataset(path == "-" ? "standard input" : path)};
  together(world, purpose, [&] {
    std::optional<MappedFile> file;
    corpus.dataset =
        parseJsonLines(isPiped ? piped : file.emplace(path).bytes(),
                       corpus.dataset.name(), shape.vocabulary);
    corpus.sequences =
        cutToRows(corpus.dataset, shape.rowLength,
                  parseLongRecords(options.text("long-records")));
  });
  return corpus;
}

void Job::start() {
  for (const std::string &line : source->notices)
    notice(line);
  HostShare share = findHostShare(world);
  threadCount = options.given("threads")
                    ? static_cast<int>(options.integer("threads"))
                    : share.threads;
  together(world, "the loading of the weights", [&] {
    constexpr int maxThreads = 4096;
    if (threadCount > maxThreads)
      throw badInput("--threads must be at most {}", maxThreads);
    // Evaluation leaves most of the arena untouched.
    if (options.command() == Train)
      checkHostMemory(plan.arena_bytes, share.ranks);
    device = std::make_unique<Executor>(
        plan, loadBackend(plan.target, {world, threadCount}), world.rank());
    batch = std::make_unique<BatchBuilder>(plan, world.rank());
    loadWeights(plan, *source, *device, world.rank());
  });
}

void Job::runPass(std::string_view program, const Dataset &dataset,
                  std::span<const Row> rows, int64_t targetsInMean) {
  // The one place where the loss is normalised. Everything after it only sums.
  float weight = 1 / static_cast<float>(std::max<int64_t>(targetsInMean, 1));
  int64_t targets = batch->build(dataset, rows, weight);
  device->write(batch->destination(), batch->bytes());
  device->run(program, targets);
}

void Job::print(std::FILE *stream, std::string_view line) const {
  if (!world.isRoot())
    return;
  // A reader that has gone away is no reason to lose the run.
  std::fprintf(stream, "%s\n", std::string(line).c_str());
  std::fflush(stream);
}

} // namespace sprun
