// Runs a command with the stand-ins in front of NVIDIA's libraries.

#include "host/Settings.h"

#include <CLI/CLI.hpp>
#include <cstring>
#include <cuda_runtime_api.h>
#include <fcntl.h>
#include <filesystem>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

using namespace emulator;

static void setVariable(const char *name, const auto &value) {
  ::setenv(name, fmt::to_string(value).c_str(), /*replace=*/1);
}

/// The file has no name, so it goes with the last process however that ends.
/// The command inherits this process's id, and the descriptor with it.
static std::string createFabric() {
  // Shell scripts use the low numbers for themselves.
  int file = ::fcntl(::memfd_create("sp-emulate", MFD_CLOEXEC), F_DUPFD, 100);
  if (file < 0 || ::ftruncate(file, fabricBytes) != 0)
    throw std::system_error(errno, std::generic_category(),
                            "cannot create shared memory");
  return fmt::format("/proc/{}/fd/{}", ::getpid(), file);
}

static std::string listPreloads() {
  auto self = std::filesystem::read_symlink("/proc/self/exe");
  auto folder = self.parent_path().parent_path() / "lib" / "emulator";
  std::string list;
  for (const char *name : {CUDART_STAND_IN, NCCL_STAND_IN}) {
    // The loader would only warn, and carry on with the real library.
    std::string path = std::filesystem::canonical(folder / name);
    if (path.find_first_of(" :") != std::string::npos)
      throw std::runtime_error("LD_PRELOAD cannot hold the path " + path);
    list += path + ":";
  }
  const char *others = std::getenv("LD_PRELOAD");
  return list + (others ? others : "");
}

static int run(int argc, char **argv) {
  std::string arch = "sm_90";
  int devices = 8;
  uint64_t memory = uint64_t(80) << 30;
  std::pair<int, int> driver{CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10};

  CLI::App app("Runs a command on emulated GPUs.", "sp-emulate");
  app.usage("Usage: sp-emulate [OPTIONS] COMMAND...");
  app.prefix_command();
  app.add_option("--arch", arch, "The GPUs' architecture")
      ->check(CLI::IsMember({"sm_75", "sm_80", "sm_90"}))
      ->capture_default_str();
  app.add_option("--devices", devices, "How many GPUs there are")
      ->check(CLI::Range(0, 64))
      ->capture_default_str();
  app.add_option("--memory", memory, "Each GPU's memory")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true))
      ->default_str("80GiB");
  app.add_option("--driver", driver,
                 "The CUDA version of the driver, as in 12.4; 0.0 for none")
      ->delimiter('.')
      ->type_name("VERSION");
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success &help) {
    return app.exit(help);
  }
  std::vector<std::string> words = app.remaining();
  if (!words.empty() && words.front() == "--")
    words.erase(words.begin());
  if (words.empty())
    throw std::runtime_error("there is no command to run");
  if (words.front().starts_with('-'))
    throw std::runtime_error("there is no option " + words.front());

  setVariable(archVariable, arch.substr(std::strlen("sm_")));
  setVariable(devicesVariable, devices);
  setVariable(memoryVariable, memory);
  setVariable(driverVariable, driver.first * 1000 + driver.second * 10);
  setVariable(fabricVariable, createFabric());
  setVariable("LD_PRELOAD", listPreloads());

  std::vector<char *> command(words.size() + 1);
  for (size_t index = 0; index < words.size(); ++index)
    command[index] = words[index].data();
  ::execvp(command[0], command.data());
  throw std::system_error(errno, std::generic_category(),
                          "cannot run " + words.front());
}

int main(int argc, char **argv) {
  try {
    return run(argc, argv);
  } catch (const std::exception &error) {
    std::fprintf(stderr, "sp-emulate: error: %s\n", error.what());
    return 2;
  }
}
