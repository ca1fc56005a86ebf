#include "cli/Commands.h"
#include "cli/Ranks.h"
#include "cli/TokenScoreFile.h"
#include "train/Corpus.h"
#include "train/Evaluate.h"
#include "train/FirstWeights.h"
#include "train/LossOptions.h"
#include "train/ReferenceChoice.h"

namespace sprun {
namespace {

class Evaluator {
public:
  /// Opens the weights, and takes no device.
  Evaluator(const EvalOptions &options, const Plan &plan, World &world)
      : options(options), plan(plan), world(world), console(world), shape(plan),
        weights(openOnAllRanks(plan, world, [this] { return openWeights(); })) {
    together(world, "the check of the weights", [&] {
      reference =
          chooseEvaluationReference(plan, *weights, options.referenceWeights);
    });
  }

  Corpus openData() const {
    together(world, "the check of the options", [&] {
      std::vector<std::string> paths = data().texts();
      TokenScoreFile::check(options, shape);
      if (options.tokenScores && world.isRoot())
        checkWritable(*options.tokenScores, paths);
      if (!options.scores || !world.isRoot())
        return;
      checkWritable(*options.scores, paths);
      if (std::ranges::count(plan.scores, shape.task.traits.score) == 0)
        throw badInput("--scores needs a graph with the output \"{}\"",
                       shape.task.traits.score);
    });
    return {
        plan,     world,
        *weights, options,
        data(),   options.tokenScores ? Corpus::Scoring : Corpus::Evaluation};
  }

  void run(const JobFile &jobFile) const {
    Corpus corpus = openData();
    if (!options.data.isOnCommandLine() && !options.evalData)
      console.notice(
          "the job file has no eval_data, so this is the loss on its data");
    for (const std::string &line : weights->notices)
      console.notice(line);
    if (!reference.notice.empty())
      console.notice(reference.notice);
    if (!reference.warning.empty())
      console.warn(reference.warning);
    for (const std::string &line : listIgnoredOptions(options, shape))
      console.warn(line);
    together(world, "the check of the data", [&] {
      if (world.isRoot())
        for (const std::string &line : corpus.listWarnings(jobFile))
          console.warn(line);
    });

    LossSettings loss = chooseLossSettings(options);
    loss.topK = options.topK.valueOr(0);
    Engine engine(plan, world, *weights,
                  {.trains = false,
                   .threads = options.threads.optional(),
                   .usesCopyEngines = *options.copyEngines,
                   .loss = loss,
                   .scoresTokens = options.tokenScores.given(),
                   .reference = reference.weights.get()});
    LengthWarning length(plan, console);
    std::vector<RecordScore> scores;
    Evaluation result =
        options.tokenScores
            ? scoreTokens(engine, corpus.source(), length, scores)
            : evaluate(engine, corpus.source(), length,
                       options.scores ? &scores : nullptr);
    corpus.reportSkipped(console.notifier());
    if (result.counts.splitRecords || result.counts.truncatedRecords)
      console.notice(result.counts.describe());
    together(world, "the writing of the scores", [&] {
      if (options.scores && world.isRoot())
        writeScores(scores);
    });
    console.say(formatJsonLine(listFields(result)));
  }

private:
  /// A job file's `data` is what it trains on, so its `eval_data` comes first.
  const AnyOption &data() const {
    if (options.evalData && !options.data.isOnCommandLine())
      return options.evalData;
    return options.data;
  }

  /// By default, a job file evaluates the model that it has trained.
  std::unique_ptr<WeightSource> openWeights() const {
    if (options.out && !options.init.isOnCommandLine() &&
        !options.weights.isOnCommandLine())
      return openPretrained(plan, *options.out, *options.seed,
                            /*needsGradients=*/false);
    return chooseWeights(plan, options, options, *options.seed,
                         /*needsGradients=*/false);
  }

  /// Writes each window's records as soon as they are scored, since all of them
  /// may not fit in memory.
  Evaluation scoreTokens(Engine &engine, WindowSource &source,
                         LengthWarning &length,
                         std::vector<RecordScore> &scores) const {
    auto onRoot = [&](auto action) {
      together(world, "the writing of the token scores", [&] {
        if (world.isRoot())
          action();
      });
    };
    std::optional<TokenScoreFile> file;
    onRoot([&] { file.emplace(options); });
    Evaluation result =
        evaluate(engine, source, length, &scores, [&](int64_t finished) {
          onRoot([&] { file->write(std::span(scores).first(finished)); });
        });
    onRoot([&] { file->finish(); });
    return result;
  }

  void writeScores(const std::vector<RecordScore> &scores) const {
    std::string text;
    for (const RecordScore &score : scores)
      text += shape.task.formatScore(score) + "\n";
    writeFile(*options.scores, text);
  }

  const EvalOptions &options;
  const Plan &plan;
  World &world;
  Console console;
  BatchShape shape;
  std::unique_ptr<WeightSource> weights;
  ReferenceChoice reference;
};

} // namespace

void runEval(const Request &request, World &world) {
  const auto options = readOptions<EvalOptions>(request.arguments);
  if (mustLaunchRanks(request)) {
    // A pipe can be read only once, and the ranks must be the ones to do it.
    bool readsPipe = namesPipe(options.data) || namesPipe(options.evalData);
    if (Evaluator checked(options, request.plan, world); !readsPipe)
      checked.openData();
    launchRanks(request, readsPipe);
  }
  checkRanks(request, world, listOptions(options), options.threads);
  Evaluator(options, request.plan, world)
      .run({request.arguments.jobFilePath, request.arguments.jobValues});
}

} // namespace sprun
