#include "world/Launcher.h"

#include "support/Error.h"
#include "support/Files.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <unistd.h>
#include <vector>

namespace sprun {

/// The user's own values win.
static void setOpenMpiDefaults() {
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

void launchRanks(int ranks, std::span<const char *const> arguments,
                 bool forwardInput) {
  const char *chosen = std::getenv("SPRUN_MPIRUN");
  const char *mpirun = chosen ? chosen : SPRUN_DEFAULT_MPIRUN;
  std::string count = std::to_string(ranks);
  Path self = std::filesystem::read_symlink("/proc/self/exe");
  std::vector<const char *> command = {mpirun, "-n", count.c_str()};
  command.insert(command.end(),
                 {"--map-by", ":OVERSUBSCRIBE", "--bind-to", "none", "--stdin",
                  forwardInput ? "0" : "none", self.c_str()});
  command.insert(command.end(), arguments.begin(), arguments.end());
  command.push_back(nullptr);

  setOpenMpiDefaults();
  ::execvp(mpirun, const_cast<char *const *>(command.data()));
  throw failure("cannot start {} ranks with {}: {}. Set SPRUN_MPIRUN to Open "
                "MPI's mpirun.",
                ranks, mpirun, std::strerror(errno));
}

} // namespace sprun
