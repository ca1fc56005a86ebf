// Carries the data of a group of calls between the ranks.

#ifndef SPCC_TEST_EMULATOR_HOST_NCCL_EXCHANGE_H
#define SPCC_TEST_EMULATOR_HOST_NCCL_EXCHANGE_H

#include "host/gpu/Queue.h"
#include "host/nccl/Communicator.h"

namespace emulator {

struct Request {
  std::shared_ptr<Communicator> communicator;
  Operation operation;
  const std::byte *send;
  std::byte *receive;

  size_t sendBytes() const;
  size_t receiveBytes() const;
};

/// The requests are all for one device.
Work makeExchange(std::vector<Request> requests);

} // namespace emulator

#endif // SPCC_TEST_EMULATOR_HOST_NCCL_EXCHANGE_H
