#include "cli/Ranks.h"

#include "plan/Mesh.h"
#include "support/Hash.h"
#include "support/Text.h"
#include "world/Agreement.h"
#include "world/Launcher.h"

namespace sprun {

bool mustLaunchRanks(const Request &request) {
  return Mesh(request.plan).rankCount() > 1 && !isLaunchedRank();
}

bool printsResult(const Request &request) {
  return (request.arguments.command & (Eval | Measure | Inspect)) != 0;
}

void launchRanks(const Request &request, bool readsInput) {
  launchRanks(Mesh(request.plan).rankCount(), request.words,
              {readsInput, printsResult(request)});
}

/// Each host may keep a file elsewhere, so a path is left out. Files are
/// compared later, by their contents.
static std::string describeShared(const AnyOption &option) {
  if (!option.hasValue())
    return "no " + option.flag();
  if (option.spec().kind == OptionKind::Path)
    return option.flag();
  return fmt::format("{} {}", option.flag(), printable(option.text()));
}

void checkRanks(const Request &request, World &world,
                std::span<const AnyOption *const> options,
                const AnyOption &threads) {
  checkSlurmTasks(world);
  checkSame(world, "another plan", formatHash(request.planHash));
  int wanted = Mesh(request.plan).rankCount();
  if (world.size() != wanted)
    throw SharedError(badInput(
        "{}: is for {}, but {} were started. Start {}, or compile for another "
        "--mesh.",
        readOptions<CommonOptions>(request.arguments).plan.text(),
        formatCount(wanted, "rank"), world.size(), wanted));
  Command command = request.arguments.command;
  checkSame(world, "another command", std::to_string(command));

  std::vector<std::string> lines;
  for (const AnyOption *option : options)
    if ((option->spec().commands & command) &&
        option->spec().kind != OptionKind::Model && option != &threads)
      lines.push_back(describeShared(*option));
  checkSameSettings(world, lines);
}

} // namespace sprun
