// Queued work. It runs only when something waits for it, and then in the order
// that is furthest from the order of the calls.

#ifndef SPCC_TEST_EMULATOR_HOST_GPU_QUEUE_H
#define SPCC_TEST_EMULATOR_HOST_GPU_QUEUE_H

#include <chrono>
#include <functional>
#include <memory>
#include <vector>

namespace emulator {

using Clock = std::chrono::steady_clock;

/// A graph runs the same work many times.
struct Work {
  /// Empty for work that only orders other work.
  std::function<void()> start;
  /// Only a collective has this: it goes on after its start until this is true.
  std::function<bool()> poll;
};

struct Node;
using NodePtr = std::shared_ptr<Node>;

struct Node {
  Work work;
  std::vector<NodePtr> after;
  uint64_t serial = 0;
  uint64_t queries = 0, activityAtQuery = 0;
  bool started = false, done = false;
  Clock::time_point doneAt;
};

/// A device runs one collective at a time, in the order of the calls. Nothing
/// promises that a GPU has room for two, so no program may count on more.
NodePtr enqueue(int device, Work work, std::vector<NodePtr> after);

/// A node that only comes after these.
NodePtr join(std::vector<NodePtr> nodes);

/// Whether `earlier` is done by the time that `later` is, which may be null.
bool comesAfter(const NodePtr &later, const Node &earlier);

/// Null if the device has none left to run.
NodePtr nextCollective(int device);

/// Runs the node, if any, and all that it comes after. Gives up, with false,
/// when a collective has waited for its peers for longer than `patience`.
bool finish(NodePtr node, Clock::duration patience = Clock::duration::max());

/// Whether the node is done. A thread that asks once is only looking, but one
/// that keeps asking is waiting, and then the node runs.
bool query(const NodePtr &node);

} // namespace emulator

#endif // SPCC_TEST_EMULATOR_HOST_GPU_QUEUE_H
