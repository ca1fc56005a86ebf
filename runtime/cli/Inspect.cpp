#include "cli/Inspect.h"

#include "plan/Mesh.h"
#include "support/Text.h"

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

std::string describePlan(const Plan &plan) {
  int64_t parameters = 0;
  for (const Parameter &parameter : plan.parameters)
    parameters += elementCount(parameter.checkpoint_shape);

  std::string text;
  auto line = [&](std::string_view label, std::string_view value) {
    text += fmt::format("{:<13}{}\n", printable(label), printable(value, 4096));
  };
  line("plan", fmt::format("format {}, valid", plan.format_version));
  line("weights",
       plan.model->source.empty() ? "none named" : plan.model->source);
  line("parameters",
       fmt::format("{} in {}", formatCount(parameters),
                   formatCount(std::ssize(plan.parameters), "tensor")));
  line("ranks", formatCount(Mesh(plan).rankCount()));
  line("memory", formatBytes(plan.arena_bytes) + " per device");
  for (const schema::OptionT &option : plan.options)
    line(option.name, option.value);
  for (const Program &program : plan.programs)
    text += describeProgram(program);
  return text;
}

} // namespace sprun
