#include "host/gpu/Call.h"

#include "host/Settings.h"

#include <cstdio>
#include <fstream>

namespace emulator {
namespace {
struct FirstFault : std::string {};
} // namespace

static std::string &threadExplanation() {
  // A thread's destructors run before the static ones.
  thread_local auto *text = new std::string;
  return *text;
}

std::mutex &stateLock() { return immortal<std::mutex>(); }

const std::string &firstFault() { return immortal<FirstFault>(); }

void recordFault(const Fault &fault) {
  if (!firstFault().empty())
    return;
  immortal<FirstFault>().assign(fault.what());
  std::fprintf(stderr, "sp-emulate: fault: %s\n", fault.what());
}

void throwIfFaulted() {
  if (!firstFault().empty())
    throw Fault(firstFault());
}

void explain(const char *call, const std::string &why) {
  if (why.empty())
    return;
  threadExplanation() = why;
  std::fprintf(stderr, "sp-emulate: %s: %s\n", call, why.c_str());
}

void logCall(std::string_view line) {
  if (const char *path = std::getenv(logVariable))
    std::ofstream(path, std::ios::app) << line << '\n';
}

const std::string &lastExplanation() {
  return firstFault().empty() ? threadExplanation() : firstFault();
}

} // namespace emulator
