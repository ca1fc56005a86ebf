#include "serve/Server.h"

#include "serve/RepeatedExport.h"
#include "support/Text.h"
#include "train/Corpus.h"
#include "train/DataRules.h"
#include "train/FirstWeights.h"
#include "train/LossOptions.h"
#include "train/log/Progress.h"

namespace sprun {

static Path readFolder(const Call &call) {
  Json folder = call.arguments.value("folder", Json());
  if (!folder.is_string() || folder.get<std::string>().empty() ||
      folder.get<std::string>().find('\0') != std::string::npos)
    throw SharedError(badInput("{} needs the path of a folder, and not {}",
                               call.name, excerpt(folder)));
  return folder.get<std::string>();
}

static std::string formatRefusal(const Error &error) {
  Json reply = {{"error", error.what()},
                {"bad_input", error.status() == ExitStatus::BadInput}};
  return reply.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// JSON has no NaN, so null stands for it. A list of `Json` would take four
/// times the memory of the numbers.
static std::string formatLogProbs(std::span<const RecordScore> scores) {
  std::string text = R"({"logprobs": [)";
  for (const RecordScore &score : scores) {
    text += &score == scores.data() ? "[" : ",[";
    for (const float &value : score.logProbs) {
      if (&value != score.logProbs.data())
        text += ',';
      text += std::isfinite(value) ? fmt::format("{:.9g}", value) : "null";
    }
    text += ']';
  }
  return text + "]}";
}

Server::Server(const ServeOptions &options, const Plan &plan, World &world)
    : options(options), plan(plan), world(world), console(world), shape(plan),
      length(plan, console),
      weights(openOnAllRanks(plan, world,
                             [&] {
                               return chooseWeights(plan, options, options,
                                                    *options.seed,
                                                    /*needsGradients=*/true);
                             })),
      saved(options, world) {
  together(world, "the check of the options", [&] { checkOptions(); });
  saved.describe(plan, *weights, reference.fingerprint);
}

void Server::checkOptions() {
  reference = chooseTrainingReference(plan, *weights, options.referenceWeights,
                                      saved.hasBaseAsReference());
  if (!options.steps && (*options.warmupRatio > 0 ||
                         (options.schedule.given() &&
                          *options.schedule != choice::Schedule::Constant)))
    throw badInput(
        "a decay or --warmup-ratio needs the number of steps. Give --steps.");
  schedule.emplace(options, options.steps.optional());
  if (*options.mergeLora && findAdapters(plan).empty())
    throw badInput("{}: the plan has no adapters. Compile it with --lora-rank.",
                   options.mergeLora.origin());
  if (options.saveGrads && world.isRoot())
    checkWritable(*options.saveGrads, {});

  checkLossOptions(options, shape);
  recordRules = makeRecordRules(shape, chooseLossSettings(options));
  packingRules = makePackingRules(shape, options, /*scoresRecords=*/false);
  packingRules.sharesPrefixes =
      chooseSharing(shape, options, shape.task.traits.sharesPrefixes);
  // A loop that makes its own records would not notice that one was cut.
  if (packingRules.longRecords == LongRecords::Auto)
    packingRules.longRecords = LongRecords::Refuse;
  if (shape.task.traits.masksTokens)
    packingRules.masking = chooseMasking(shape, options, weights->files);
}

void Server::warnOfMistakes() const {
  for (const std::string &line : weights->notices)
    console.notice(line);
  if (!reference.notice.empty())
    console.notice(reference.notice);
  if (!reference.warning.empty())
    console.warn(reference.warning);
  for (const std::string &line : listIgnoredOptions(options, shape))
    console.warn(line);
  if (std::optional<std::string> line = findIgnoredSharing(shape, options))
    console.warn(*line);
}

void Server::notice(std::string_view line) {
  if (noticed.emplace(line).second)
    console.notice(line);
}

void Server::run() {
  Client client(world, options.socket.optional(), *options.maxCallSize);
  warnOfMistakes();
  engine.emplace(
      plan, world, *weights,
      EngineSettings{.threads = options.threads.optional(),
                     .usesCopyEngines = *options.copyEngines,
                     .loss = chooseLossSettings(options),
                     .scoresTokens = true,
                     .reference = reference.weights.get(),
                     .notify = [this](std::string_view line) { notice(line); },
                     .isStopRequested = [&] { return client.hasGone(); }});
  saved.restore(*engine);
  if (options.socket)
    console.say("serving  on " + options.socket.text());
  for (Call call; call.name != "close";) {
    call = client.receive();
    client.reply(answer(call));
  }
}

std::string Server::answer(const Call &call) {
  try {
    return dispatch(call);
  } catch (const SharedError &error) {
    if (error.status() != ExitStatus::Stopped)
      return formatRefusal(error);
    // All ranks have queued the same collectives, which must end.
    engine->executor().synchronize();
    throw SharedError(clientHasGone());
  }
}

std::string Server::dispatch(const Call &call) {
  if (call.bytes > *options.maxCallSize)
    throw SharedError(badInput(
        "the call's records take {}, and --max-call-size is {}. Give them in "
        "several calls.",
        formatBytes(call.bytes), formatBytes(*options.maxCallSize)));
  if (call.name == "forward")
    return forward(call);
  if (call.name == "forward_backward")
    return forwardBackward(call);
  if (call.bytes > 0)
    throw SharedError(
        badInput("the call '{}' takes no records", printable(call.name)));
  if (call.name == "optim_step")
    return optimStep(call);
  if (call.name == "open")
    return open(call);
  if (call.name == "export")
    exportAgain(*engine, *weights, options, readFolder(call),
                [this](std::string_view line) { notice(line); });
  else if (call.name == "save")
    saved.save(*engine, readFolder(call));
  else if (call.name != "close")
    throw SharedError(badInput("there is no call '{}'", printable(call.name)));
  return "{}";
}

std::string Server::open(const Call &call) const {
  if (Json version = call.arguments.value("protocol", Json());
      version != protocolVersion)
    throw SharedError(badInput("the client has protocol {}, and this sprun has "
                               "{}. Install both from one release.",
                               excerpt(version), protocolVersion));
  return formatJsonLine({{"step", engine->stepsDone()},
                         {"max_call_bytes", *options.maxCallSize}});
}

/// The seed depends on the step, and not on how the engine came to it, so a
/// resumed engine draws the same dropout.
PackedCall Server::pack(std::shared_ptr<const Dataset> records,
                        const PackingRules &rules) {
  uint64_t seed =
      Random(*options.seed).fork(engine->stepsDone()).bits(stepRecords);
  PackedCall packed = packCall(world, std::move(records), rules, seed);
  length.check(packed.counts);
  if (packed.counts.splitRecords || packed.counts.truncatedRecords)
    console.notice(packed.counts.describe());
  return packed;
}

std::string Server::forward(const Call &call) {
  if (shape.task.traits.storeKind != defaultTask().traits.storeKind)
    throw SharedError(
        badInput("forward scores next tokens, and the plan's task is {}",
                 shape.task.traits.name));
  if (!shape.canScoreTokens)
    throw SharedError(badInput("forward needs log-probabilities, which this "
                               "plan does not give. Compile it again."));
  RecordRules reading = recordRules;
  reading.onlyScores = true;
  PackingRules packing = packingRules;
  packing.mergesTargets = false;
  std::shared_ptr<const Dataset> records =
      readCallRecords(world, call.records, reading);
  std::vector<RecordScore> scores;
  engine->forward(deal(pack(records, packing).batch, shape), nullptr, &scores);
  return formatLogProbs(scores);
}

std::string Server::forwardBackward(const Call &call) {
  Stopwatch stopwatch;
  auto [batch, counts] =
      pack(readCallRecords(world, call.records, recordRules), packingRules);
  double packingSeconds = stopwatch.seconds();
  engine->accumulate(deal(std::move(batch), shape));
  engine->executor().synchronize();
  stepRecords += counts.records;
  stepSeconds += stopwatch.seconds();
  return formatJsonLine({{"records", counts.records},
                         {"tokens", counts.tokens},
                         {"computed_tokens", counts.computedTokens()},
                         {"labels", counts.targets},
                         {"packing_seconds", jsonNumber(packingSeconds)}});
}

std::string Server::optimStep(const Call &call) {
  int64_t step = engine->stepsDone() + 1;
  UpdateSettings optimizer = schedule->settingsAt(step);
  if (Json rate = call.arguments.value("lr", Json()); !rate.is_null()) {
    if (!rate.is_number() || rate < 0)
      throw SharedError(
          badInput("lr must be a number of at least 0, not {}", excerpt(rate)));
    optimizer.learningRate = rate;
  } else if (step > options.steps.valueOr(INT64_MAX)) {
    throw SharedError(badInput("the schedule has ended, since {} is {}. Give "
                               "optim_step a learning rate.",
                               options.steps.origin(), *options.steps));
  }
  if (!engine->isInStep())
    throw SharedError(badInput("optim_step needs gradients, and no records "
                               "have gone to forward_backward since the last"));
  Stopwatch stopwatch;
  StepResult result = engine->update(optimizer);
  JsonFields fields = listFields(
      StepReport{result, optimizer.learningRate,
                 std::exchange(stepSeconds, 0) + stopwatch.seconds()});
  fields.emplace_back("records", std::exchange(stepRecords, 0));
  if (result.isSkipped())
    console.notice(fmt::format(
        "step {} has loss {} and gradient norm {}, so its update is skipped",
        step, result.loss(), result.gradNorm));
  if (!std::exchange(hasUpdated, true) && options.saveGrads)
    engine->exportGradients(*options.saveGrads);
  return formatJsonLine(fields);
}

} // namespace sprun
