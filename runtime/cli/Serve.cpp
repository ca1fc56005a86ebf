#include "cli/Commands.h"
#include "cli/Ranks.h"
#include "serve/Server.h"

namespace sprun {

void runServe(const Request &request, World &world) {
  const auto options = readOptions<ServeOptions>(request.arguments);
  const Plan &plan = request.plan;
  if (mustLaunchRanks(request)) {
    {
      Server checked(options, plan, world);
    }
    checkHostMemory(hostBytesOf(plan), Mesh(plan).rankCount(),
                    /*isPinned=*/isGpu(targetOf(plan)));
    launchRanks(request, /*readsInput=*/!options.socket);
  }
  checkRanks(request, world, listOptions(options), options.threads);
  std::optional<Working> settingUp(world);
  Server server(options, plan, world);
  settingUp.reset();
  server.run();
}

} // namespace sprun
