#include "world/Launcher.h"

#include "support/Error.h"
#include "support/Files.h"
#include "support/StopRequest.h"
#include "support/Text.h"
#include "world/RankProcess.h"
#include "world/World.h"

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>

namespace sprun {

/// The user's own values win.
static void setOpenMpiDefaults() {
  // UCX patches mmap as it loads, even if it is never used, which takes 0.4 s.
  if (!std::getenv("OMPI_MCA_pml"))
    ::setenv("UCX_MEM_EVENTS", "no", /*replace=*/0);
  const std::pair<const char *, const char *> defaults[] = {
      // One host needs shared memory alone, and probing networks is slow.
      {"OMPI_MCA_pml", "ob1"},
      {"OMPI_MCA_btl", "self,sm"},
      {"OMPI_MCA_osc", "sm"},
      {"OMPI_MCA_coll", "basic,libnbc,self"},
      // Inside a batch allocation too, the ranks stay on this host.
      {"PRTE_MCA_ras", "^slurm,pbs,lsf,gridengine"},
      {"PRTE_MCA_plm", "ssh"},
      {"PRTE_MCA_plm_ssh_agent", "false"},
      {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
      {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"}};
  for (auto [name, value] : defaults)
    ::setenv(name, value, /*replace=*/0);
}

/// mpirun forwards standard input by reading all that comes into memory,
/// however far behind the job is. So rank 0 opens this process's own, which
/// mpirun will hold. Returns false where that cannot be opened again, as for a
/// socket.
static bool shareDescriptors() {
  std::string folder = fmt::format("/proc/{}/fd", ::getpid());
  int probe =
      ::open((folder + "/0").c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (probe < 0)
    return false;
  ::close(probe);
  ::setenv(descriptorFolderVariable, folder.c_str(), /*replace=*/1);
  return true;
}

/// mpirun kills its ranks a moment after a SIGTERM or a SIGINT, which is too
/// soon for a checkpoint, and a scheduler sends them to every process. So
/// mpirun has them blocked, and learns of this process's end by SIGHUP. It
/// would end the job for a closed pipe too.
static void shieldFromStopRequests(pid_t supervisor) {
  ::setsid();
  sigset_t requests;
  ::sigemptyset(&requests);
  ::sigaddset(&requests, SIGTERM);
  ::sigaddset(&requests, SIGINT);
  ::sigaddset(&requests, SIGPIPE);
  ::sigprocmask(SIG_SETMASK, &requests, nullptr);
  std::signal(SIGHUP, SIG_DFL);
  ::prctl(PR_SET_PDEATHSIG, SIGHUP);
  if (::getppid() != supervisor)
    std::_Exit(1);
}

/// mpirun does not tell whether it could write the ranks' output, so that comes
/// through here. What cannot be written is dropped.
static void relayOutput(int from) {
  std::array<char, 1 << 16> block;
  for (ssize_t count = 0;
       (count = ::read(from, block.data(), block.size())) > 0;) {
    std::fwrite(block.data(), 1, count, stdout);
    std::fflush(stdout);
  }
}

/// Only a child returns. This process stays to take the signals, and to exit
/// with one of sprun's own statuses.
static void leaveSupervisor(bool printsResult) {
  shareStopRequests();
  std::fflush(nullptr);
  std::array<int, 2> output = {};
  pid_t supervisor = ::getpid();
  pid_t child = ::pipe2(output.data(), O_CLOEXEC) == 0 ? ::fork() : -1;
  if (child < 0)
    throw failure("cannot start the ranks: {}", std::strerror(errno));
  if (child == 0) {
    ::dup2(output[1], STDOUT_FILENO);
    return shieldFromStopRequests(supervisor);
  }
  ::close(output[1]);
  relayOutput(output[0]);
  int status = 0;
  while (::waitpid(child, &status, 0) < 0)
    if (errno != EINTR)
      std::_Exit(1);
  if (WIFSIGNALED(status))
    throw failure("mpirun was killed by signal {}, so the ranks end too",
                  WTERMSIG(status));
  if (status == 0 && printsResult)
    checkResultIsPrinted();
  for (ExitStatus known :
       {ExitStatus::Done, ExitStatus::BadInput, ExitStatus::Stopped})
    if (WIFEXITED(status) && WEXITSTATUS(status) == static_cast<int>(known))
      std::_Exit(WEXITSTATUS(status));
  std::_Exit(1);
}

/// An installation's own comes first, since it matches the mpi module.
static std::string findMpirun() {
  if (const char *chosen = std::getenv("SPRUN_MPIRUN"))
    return chosen;
  for (const Path &path :
       {executableFolder().parent_path() / "libexec/spcc/mpirun",
        Path(SPRUN_DEFAULT_MPIRUN)})
    if (::access(path.c_str(), X_OK) == 0)
      return path;
  return "mpirun";
}

/// By this, the supervisor tells the ranks of its terminal.
constexpr const char *columnsVariable = "SPRUN_COLUMNS";

size_t findTerminalWidth() {
  // A launcher gives its ranks terminals of its own, even if it writes to a
  // file.
  if (isLaunchedRank()) {
    const char *columns = std::getenv(columnsVariable);
    return std::max<int64_t>(parseInteger(columns ? columns : "").value_or(0),
                             0);
  }
  winsize size = {};
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0)
    return 0;
  return size.ws_col > 0 ? size.ws_col : SHRT_MAX;
}

void checkResultIsPrinted() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout))
    throw failure(
        "cannot write the result to standard output, which is closed or full");
}

void launchRanks(int ranks, std::span<const char *const> arguments,
                 JobStreams streams) {
  bool forwardInput = streams.readsInput && !shareDescriptors();
  std::string mpirun = findMpirun(), count = std::to_string(ranks);
  Path self = std::filesystem::read_symlink("/proc/self/exe");
  std::vector<const char *> command = {mpirun.c_str(), "-n", count.c_str()};
  command.insert(command.end(),
                 {"--map-by", ":OVERSUBSCRIBE", "--bind-to", "none", "--stdin",
                  forwardInput ? "0" : "none", self.c_str()});
  std::vector<std::string> words = protectArguments(arguments);
  for (const std::string &word : words)
    command.push_back(word.c_str());
  command.push_back(nullptr);

  setOpenMpiDefaults();
  ::setenv(columnsVariable, std::to_string(findTerminalWidth()).c_str(),
           /*replace=*/1);
  leaveSupervisor(streams.printsResult);
  ::execvp(mpirun.c_str(), const_cast<char *const *>(command.data()));
  throw failure("cannot start {} ranks with {}: {}. Set SPRUN_MPIRUN to Open "
                "MPI's mpirun.",
                ranks, mpirun, std::strerror(errno));
}

} // namespace sprun
