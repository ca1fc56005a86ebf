#include "cli/Request.h"

#include "data/PlanTask.h"
#include "model/ModelFolder.h"
#include "options/MissingInputs.h"
#include "support/Hash.h"
#include "support/ModelLocation.h"
#include "support/Text.h"

namespace sprun {

/// Refuses a job file that would compile to another plan than this one.
static void checkJobFile(const Settings &job, const CommonOptions &options,
                         const Plan &plan) {
  for (const auto &[name, given] : job) {
    const schema::OptionT *compiled = findNamed(plan.options, name);
    const OptionSpec &spec = *findOption(name);
    if (spec.shapesPlan && (compiled ? compiled->value != given.value
                                     : !isDefault(spec, given.value)))
      throw badInput("{} is {}, but {} was compiled {}. Run spcc with "
                     "this job file again.",
                     given.origin, printable(given.value), options.plan.text(),
                     compiled ? "with " + printable(compiled->value)
                              : "without it");
  }
  if (options.model && !options.model->ends_with(".mlir") &&
      !isAdapterFolder(*options.model))
    checkConfig(plan, locateModel(*options.model).config);
}

std::unique_ptr<Request> readRequest(int argc, const char *const *argv) {
  std::optional<Arguments> arguments = parseRuntimeArguments(argc, argv);
  if (!arguments)
    return nullptr;
  auto options = readOptions<CommonOptions>(*arguments);
  if (!options.plan)
    throw badInput("give a PLAN to run, which `spcc MODEL -o PLAN` makes. See "
                   "sprun --help.");
  checkPlanExists(options.plan, options.model.valueOr(""));
  std::string path = options.plan.text(), bytes = readFile(path);
  Plan plan = decodePlanWithTask(bytes, path);
  checkJobFile(arguments->jobFile, options, plan);
  if (auto run = readOptions<RunOptions>(*arguments);
      *run.copyEngines && !isGpu(targetOf(plan)))
    throw badInput("{} is for GPUs, and {} is a plan for the CPU",
                   run.copyEngines.origin(), path);
  return std::make_unique<Request>(Request{std::move(*arguments),
                                           {argv + 1, argv + argc},
                                           std::move(plan),
                                           hashBytes(bytes)});
}

} // namespace sprun
