#include "machine/Mbarrier.h"

namespace emulator::ptx {

constexpr int64_t largestCount = (1 << 20) - 1;

Mbarrier::Mbarrier(uint32_t address, uint32_t arrivals, Agent agent)
    : agent(agent), address(address), expectedArrivals(arrivals),
      missingArrivals(arrivals) {
  if (arrivals == 0 || arrivals > largestCount)
    fail("an mbarrier cannot count {} arrivals", arrivals);
}

void Mbarrier::arrive(uint32_t count) {
  if (count == 0 || count > missingArrivals)
    fail("{} arrivals are too many for {}", count, describe());
  missingArrivals -= count;
  completeIfDone();
}

void Mbarrier::expectBytes(int64_t bytes) {
  missingBytes += bytes;
  if (missingBytes > largestCount)
    fail("an mbarrier cannot count {} bytes", missingBytes);
}

void Mbarrier::completeIfDone() {
  if (missingArrivals != 0 || missingBytes != 0)
    return;
  ++completedPhases;
  missingArrivals = expectedArrivals;
  completed = arriving;
}

bool Mbarrier::tryToComplete(SharedMemory &memory) {
  size_t waiting = loads.size();
  while (missingArrivals == 0 && !loads.empty()) {
    const Transfer &load = loads.front();
    load.load(memory);
    missingBytes -= load.sharedBytes();
    arriving.advance(agent, load.epoch);
    loads.pop_front();
    completeIfDone();
  }
  return loads.size() < waiting;
}

std::string Mbarrier::describe() const {
  return fmt::format(
      "the mbarrier at {}, whose phase {} lacks {} of {} arrivals and {} bytes",
      address, completedPhases, missingArrivals, expectedArrivals,
      missingBytes);
}

} // namespace emulator::ptx
