#include "world/Launcher.h"

#include "support/Error.h"
#include "support/Files.h"
#include "support/StopRequest.h"

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fcntl.h>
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
/// mpirun has them blocked, and learns of this process's end by SIGHUP.
static void shieldFromStopRequests(pid_t supervisor) {
  ::setsid();
  sigset_t requests;
  ::sigemptyset(&requests);
  ::sigaddset(&requests, SIGTERM);
  ::sigaddset(&requests, SIGINT);
  ::sigprocmask(SIG_SETMASK, &requests, nullptr);
  std::signal(SIGHUP, SIG_DFL);
  ::prctl(PR_SET_PDEATHSIG, SIGHUP);
  if (::getppid() != supervisor)
    std::_Exit(1);
}

/// Only a child returns. This process stays to take the signals, and to exit
/// with one of sprun's own statuses.
static void leaveSupervisor() {
  shareStopRequests();
  std::fflush(nullptr);
  pid_t supervisor = ::getpid(), child = ::fork();
  if (child < 0)
    throw failure("cannot start the ranks: {}", std::strerror(errno));
  if (child == 0)
    return shieldFromStopRequests(supervisor);
  int status = 0;
  while (::waitpid(child, &status, 0) < 0)
    if (errno != EINTR)
      std::_Exit(1);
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

void launchRanks(int ranks, std::span<const char *const> arguments,
                 bool readsInput) {
  bool forwardInput = readsInput && !shareDescriptors();
  std::string mpirun = findMpirun(), count = std::to_string(ranks);
  Path self = std::filesystem::read_symlink("/proc/self/exe");
  std::vector<const char *> command = {mpirun.c_str(), "-n", count.c_str()};
  command.insert(command.end(),
                 {"--map-by", ":OVERSUBSCRIBE", "--bind-to", "none", "--stdin",
                  forwardInput ? "0" : "none", self.c_str()});
  command.insert(command.end(), arguments.begin(), arguments.end());
  command.push_back(nullptr);

  setOpenMpiDefaults();
  leaveSupervisor();
  ::execvp(mpirun.c_str(), const_cast<char *const *>(command.data()));
  throw failure("cannot start {} ranks with {}: {}. Set SPRUN_MPIRUN to Open "
                "MPI's mpirun.",
                ranks, mpirun, std::strerror(errno));
}

} // namespace sprun
