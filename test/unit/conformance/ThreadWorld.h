// Ranks that are threads of one process. They can only exchange, which is all
// that a backend's collectives need.

#ifndef SPCC_TEST_UNIT_CONFORMANCE_THREADWORLD_H
#define SPCC_TEST_UNIT_CONFORMANCE_THREADWORLD_H

#include "world/World.h"

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>

namespace sprun {

struct Mailboxes {
  std::mutex mutex;
  std::condition_variable arrived;
  std::map<std::pair<int, int>, std::deque<std::vector<std::byte>>> queues;
};

class ThreadWorld final : public World {
public:
  ThreadWorld(Mailboxes &mail, int rank, int size)
      : mail(mail), ownRank(rank), ranks(size) {}

  int rank() const override { return ownRank; }
  int size() const override { return ranks; }

  void exchange(std::span<const Outgoing> sends,
                std::span<const Incoming> receives, std::string_view) override {
    std::unique_lock lock(mail.mutex);
    for (auto [peer, bytes] : sends)
      mail.queues[{ownRank, peer}].emplace_back(bytes.begin(), bytes.end());
    mail.arrived.notify_all();
    for (auto [peer, bytes] : receives) {
      auto &queue = mail.queues[{peer, ownRank}];
      mail.arrived.wait(lock, [&] { return !queue.empty(); });
      if (queue.front().size() != bytes.size())
        throw failure("ranks disagree on the size of a message");
      std::ranges::copy(queue.front(), bytes.begin());
      queue.pop_front();
    }
  }

  std::vector<std::string> allGather(const std::string &,
                                     std::string_view) override {
    throw failure("collectives need only exchanges");
  }
  void abort(ExitStatus) override { std::abort(); }

private:
  Mailboxes &mail;
  int ownRank, ranks;
};

} // namespace sprun

#endif // SPCC_TEST_UNIT_CONFORMANCE_THREADWORLD_H
