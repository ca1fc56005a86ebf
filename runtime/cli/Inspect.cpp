#include "cli/Inspect.h"

#include "cli/MaskPicture.h"
#include "data/Loader.h"
#include "data/RowMask.h"
#include "plan/StoredTensors.h"
#include "schema/KernelLayout.h"
#include "support/Text.h"
#include "train/Corpus.h"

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
  for (const schema::OptionT &option : plan.options)
    line(option.name, option.value);
  for (const Program &program : plan.programs)
    text += describeProgram(program);
  return text;
}

/// The rows are those of an evaluation, so no seed changes them. The mask is
/// that of the layers with the narrowest window.
static void drawRow(const Options &given, const Plan &plan) {
  Options options = withRandomWeights(given);
  if (options.given("svg"))
    checkWritable(options.text("svg"), options.require("data").values());
  std::unique_ptr<World> world = makeLoneWorld();
  Job job(options, plan, *world);
  Corpus corpus(job, options.require("data"), Corpus::Evaluation);
  Loader loader(corpus.source());
  Batch batch;
  for (int64_t taken = 0; taken < options.integer("row"); ++taken) {
    batch = loader.next(1);
    if (batch.rows.empty())
      throw badInput("--row {}: the data fills {}", options.text("row"),
                     formatCount(taken, "row"));
  }

  std::vector<int32_t> planes(maskPlanes * job.shape.rowLength);
  fillRowMask(batch.rows.front(), job.shape.objective,
              job.shape.attentionWindow, planes);
  MaskPicture picture(std::move(planes), isGpu(targetOf(plan))
                                             ? cuda::maskTile
                                             : cpu::attentionTile);
  fmt::print(
      "\nrow {} has {} of {} tokens, from {}\n{}", options.text("row"),
      formatCount(addUp(batch.rows).tokens), formatCount(job.shape.rowLength),
      formatCount(std::ssize(batch.rows.front()), "record"), picture.asText());
  if (options.given("svg"))
    writeFile(options.text("svg"), picture.asSvg());
}

void runInspect(const Options &options, const Plan &plan) {
  fmt::print("{}", describePlan(plan));
  // A job file's data may not have been made yet.
  const Settings &line = options.commandLine();
  if (line.contains("data") || line.contains("row") || line.contains("svg"))
    drawRow(options, plan);
}

} // namespace sprun
