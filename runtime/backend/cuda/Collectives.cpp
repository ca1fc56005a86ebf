#include "backend/cuda/Collectives.h"

#include <thread>

namespace sprun::cuda {

Collectives::~Collectives() {
  if (flights.empty() && std::uncaught_exceptions() == 0)
    communicators.destroy();
  else
    communicators.abort();
}

Task Collectives::prepare(CollectiveCall call, cudaStream_t stream) {
  const Communicator &communicator = communicators.of(call.group);
  const CollectiveCall *kept = &calls.emplace_back(std::move(call));
  return [this, kept, &communicator, stream] {
    start(*kept, communicator, stream);
  };
}

void Collectives::start(const CollectiveCall &call,
                        const Communicator &communicator, cudaStream_t stream) {
  // Two GPUs could otherwise start two collectives in opposite orders, and
  // neither have room for its second.
  if (!communicators.settings.ordersLaunches && !flights.empty() &&
      flights.back().stream != stream)
    check(cudaStreamWaitEvent(stream, flights.back().finished.get(), 0),
          call.purpose);
  if (spareFlights.empty())
    spareFlights.emplace_back();
  Flight &flight = flights.emplace_back(std::move(spareFlights.back()));
  spareFlights.pop_back();
  flight.stream = stream;
  flight.purpose = &call.purpose;
  flight.waiting.reset();
  record(flight.started, stream);
  communicator.enqueue(call, stream);
  record(flight.finished, stream);
}

void Collectives::retireFinished() {
  for (; !flights.empty() && hasHappened(flights.front().finished);
       flights.pop_front())
    spareFlights.push_back(std::move(flights.front()));
}

void Collectives::checkProgress() {
  retireFinished();
  if (flights.empty() || !hasHappened(flights.front().started))
    return;
  Flight &oldest = flights.front();
  communicators.checkHealth(*oldest.purpose);
  if (!oldest.waiting)
    oldest.waiting = Wait{*oldest.purpose};
  world.watch(*oldest.waiting);
}

void Collectives::await(const Event &event) {
  for (Stopwatch stopwatch; !hasHappened(event);) {
    checkProgress();
    if (stopwatch.seconds() < 0.002)
      std::this_thread::yield();
    else
      std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
  retireFinished();
}

} // namespace sprun::cuda
