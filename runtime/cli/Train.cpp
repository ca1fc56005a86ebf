#include "cli/Commands.h"
#include "cli/Ranks.h"
#include "support/StopRequest.h"
#include "train/FirstWeights.h"
#include "train/Trainer.h"

namespace sprun {

void prepareToTrain(const Request &request) {
  const auto options = readOptions<TrainOptions>(request.arguments);
  if (!*options.dryRun)
    listenForStop(options.timeLimit ? std::optional(options.timeLimit->count())
                                    : std::nullopt);
}

ExitStatus runTrain(const Request &request, World &world) {
  const auto options = readOptions<TrainOptions>(request.arguments);
  const Plan &plan = request.plan;
  if (!*options.dryRun) {
    if (mustLaunchRanks(request)) {
      // A pipe can be read only once, and the ranks must be the ones to do it.
      bool readsPipe = namesPipe(options.data) || namesPipe(options.evalData);
      if (!readsPipe) {
        Trainer checked(options, plan, world);
      } else {
        chooseWeights(plan, options, options, *options.seed,
                      /*needsGradients=*/true);
      }
      checkHostMemory(hostBytesOf(plan), Mesh(plan).rankCount(),
                      /*isPinned=*/isGpu(targetOf(plan)));
      launchRanks(request, readsPipe);
    }
    checkRanks(request, world, listOptions(options), options.threads);
  }
  const Arguments &arguments = request.arguments;
  if (!arguments.jobNotice.empty())
    Console(world).notice(arguments.jobNotice);
  std::optional<Working> settingUp(world);
  Trainer trainer(options, plan, world,
                  {arguments.jobFilePath, arguments.jobValues});
  settingUp.reset();
  return trainer.run();
}

} // namespace sprun
