#include "cli/Main.h"

#include "cli/Commands.h"
#include "cli/Ranks.h"
#include "train/log/Console.h"
#include "world/Agreement.h"
#include "world/Launcher.h"
#include "world/RankProcess.h"

#include <csignal>
#include <fcntl.h>
#include <unistd.h>

namespace sprun {

static ExitStatus dispatch(const Request &request, World &world) {
  auto runOnRoot = [&](void (*command)(const Request &)) {
    together(world, "the wait for rank 0", [&] {
      if (world.isRoot())
        command(request);
    });
  };
  switch (request.arguments.command) {
  case Train:
    return runTrain(request, world);
  case Eval:
    runEval(request, world);
    break;
  case Serve:
    runServe(request, world);
    break;
  case SelfTest:
    runSelfTest(request, world);
    break;
  case Measure:
    runMeasure(request, world);
    break;
  case Export:
    runOnRoot(runExport);
    break;
  case Inspect:
    runOnRoot(runInspect);
    break;
  case Compile:
    throw failure("compiling is spcc's job");
  }
  return ExitStatus::Done;
}

/// Otherwise the first file to be opened would get what is printed.
static void occupyClosedStreams() {
  for (int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    if (::fcntl(stream, F_GETFD) < 0)
      ::open("/dev/null", O_RDONLY);
}

ExitStatus runCommand(int argc, const char *const *argv) {
  // A closed pipe on standard output must not cost the run.
  std::signal(SIGPIPE, SIG_IGN);
  occupyClosedStreams();
  endWithLauncher();
  // The ranks join after this, since they need --timeout. An error waits until
  // they have, so that only one of them prints it.
  std::unique_ptr<Request> request;
  std::exception_ptr refusal;
  try {
    std::span words = restoreArguments(argc, argv);
    request = readRequest(static_cast<int>(words.size()), words.data());
  } catch (const std::exception &) {
    refusal = std::current_exception();
  }
  if (request && request->arguments.command == Train)
    prepareToTrain(*request);
  auto options =
      request ? readOptions<RunOptions>(request->arguments) : RunOptions();
  std::unique_ptr<World> world = joinWorld(*options.timeout);
  try {
    together(*world, "start-up", [&] {
      if (refusal)
        std::rethrow_exception(refusal);
    });
    ExitStatus status = request ? dispatch(*request, *world) : ExitStatus::Done;
    together(*world, "the end of the job", [&] {
      if (request && printsResult(*request))
        checkResultIsPrinted();
    });
    return status;
  } catch (const SharedError &error) {
    Console::endProgress();
    if (speaksForJob(*world))
      printError("sprun", error);
    return error.status();
  } catch (const std::exception &exception) {
    Console::endProgress();
    Error error = toError(exception);
    printError(world->size() == 1 ? "sprun"
                                  : "sprun: " + world->nameOf(world->rank()),
               error);
    world->abort(error.status());
    return error.status();
  }
}

} // namespace sprun
