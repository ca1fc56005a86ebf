#include "cli/Commands.h"
#include "cli/MaskPicture.h"
#include "data/Loader.h"
#include "data/RowMask.h"
#include "plan/StoredTensors.h"
#include "schema/Contract.h"
#include "support/Text.h"
#include "train/Corpus.h"
#include "train/DataRules.h"
#include "train/log/Console.h"

#include <fmt/ranges.h>

#include <map>

namespace sprun {

static std::string describeProgram(const Program &program) {
  std::map<std::string, int64_t> counts;
  for (const Instruction &instruction : program.instructions) {
    if (const Launch *launch = instruction.action.AsLaunch())
      ++counts[launch->kernel];
    else if (const Collective *collective = instruction.action.AsCollective())
      ++counts[fmt::format("{} over {}", nameOf(collective->kind),
                           fmt::join(collective->axes, ","))];
  }
  std::string text = fmt::format("\nprogram {}\n", printable(program.name));
  for (const auto &[name, count] : counts)
    text += fmt::format("{:>8}  {}\n", formatCount(count), printable(name));
  return text;
}

static std::string describePlan(const Plan &plan) {
  int64_t parameters = 0;
  for (const Parameter &parameter : plan.parameters)
    parameters += elementCount(parameter.master->global_shape);

  std::string text;
  auto line = [&](std::string_view label, std::string_view value) {
    text +=
        fmt::format("{:<12} {}\n", printable(label), printable(value, 4096));
  };
  line("plan", fmt::format("format {}, valid", plan.format_version));
  line("weights",
       plan.model->source.empty() ? "none named" : plan.model->source);
  line("parameters",
       fmt::format("{} in {}", formatCount(parameters),
                   formatCount(std::ssize(groupByTensor(plan)), "tensor")));
  line("ranks", formatCount(Mesh(plan).rankCount()));
  line("memory", formatBytes(plan.arena_bytes) + " per device");
  if (plan.host_bytes > 0)
    line("host memory", formatBytes(plan.host_bytes) + " per rank");
  if (!plan.kernels.empty())
    line("code", formatCount(std::ssize(plan.kernels), "generated kernel"));
  for (const schema::OptionT &option : plan.options)
    line(option.name, option.value);
  for (const Program &program : plan.programs)
    text += describeProgram(program);
  return text;
}

/// The rows are those of an evaluation, so no seed changes them. The mask is
/// that of the layers with the narrowest window.
static void drawRow(const InspectOptions &options, const Plan &plan) {
  if (options.svg)
    checkWritable(*options.svg, *options.data);
  std::unique_ptr<World> world = makeLoneWorld();
  // Only for the tokenizer of the plan's model.
  std::unique_ptr<WeightSource> weights = makeRandomWeights(plan, /*seed=*/0);
  Corpus corpus(plan, *world, *weights, options, options.data,
                Corpus::Validation);
  BatchShape shape(plan);
  Loader loader(corpus.source());
  Batch batch;
  for (int64_t taken = 0; taken < *options.row; ++taken) {
    batch = loader.next(1);
    if (batch.rows.empty())
      throw badInput("--row {}: the data fills {}", *options.row,
                     formatCount(taken, "row"));
  }

  std::vector<int32_t> planes(maskPlanes * shape.rowLength);
  fillRowMask(batch.rows.front(), shape.task, shape.attentionWindow, planes);
  MaskPicture picture(std::move(planes), traitsOf(targetOf(plan)).maskTile);
  DataCounts counts = addUp(batch.rows);
  fmt::print("\nrow {} has {} of {} tokens, from {}", *options.row,
             formatCount(counts.computedTokens()), formatCount(shape.rowLength),
             formatCount(std::ssize(batch.rows.front()), "record"));
  if (counts.savedTokens > 0)
    fmt::print("; shared prefixes save {}",
               formatCount(counts.savedTokens, "token"));
  fmt::print("\n{}", picture.asText());
  if (std::optional<std::string> line = findIgnoredSharing(shape, options))
    Console(*world).warn(*line);
  if (options.svg)
    writeFile(*options.svg, picture.asSvg());
}

void runInspect(const Request &request) {
  const auto options = readOptions<InspectOptions>(request.arguments);
  fmt::print("{}", describePlan(request.plan));
  // A job file's data may not have been made yet.
  if (options.data.isOnCommandLine() || options.row.isOnCommandLine() ||
      options.svg.isOnCommandLine())
    drawRow(options, request.plan);
}

} // namespace sprun
