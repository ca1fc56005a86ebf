#include "host/gpu/Queue.h"

#include "host/gpu/Call.h"
#include "host/gpu/Fabric.h"

#include <deque>
#include <map>
#include <unordered_map>
#include <unordered_set>

namespace emulator {

/// How many nodes this thread has queued or finished.
static thread_local uint64_t activity = 1;

static std::deque<NodePtr> &pendingCollectives(int device) {
  auto &nodes = immortal<std::map<int, std::deque<NodePtr>>>()[device];
  while (!nodes.empty() && nodes.front()->done)
    nodes.pop_front();
  return nodes;
}

NodePtr join(std::vector<NodePtr> nodes) {
  static uint64_t serial = 0;
  std::erase(nodes, nullptr);
  return std::make_shared<Node>(
      Node{.after = std::move(nodes), .serial = ++serial});
}

NodePtr enqueue(int device, Work work, std::vector<NodePtr> after) {
  ++activity;
  NodePtr node = join(std::move(after));
  node->work = std::move(work);
  if (node->work.poll) {
    std::deque<NodePtr> &collectives = pendingCollectives(device);
    if (!collectives.empty())
      node->after.push_back(collectives.back());
    collectives.push_back(node);
  }
  return node;
}

bool comesAfter(const NodePtr &later, const Node &earlier) {
  std::unordered_set<const Node *> seen;
  for (std::vector<const Node *> unseen{later.get()}; !unseen.empty();) {
    const Node *node = unseen.back();
    unseen.pop_back();
    if (node == &earlier)
      return true;
    if (node && node->serial > earlier.serial && seen.insert(node).second)
      for (const NodePtr &before : node->after)
        unseen.push_back(before.get());
  }
  return earlier.done;
}

NodePtr nextCollective(int device) {
  std::deque<NodePtr> &collectives = pendingCollectives(device);
  return collectives.empty() ? nullptr : collectives.front();
}

/// What the target still needs. Of the nodes that are ready, the newest goes
/// first, so work overtakes whatever it was not told to wait for.
static std::vector<NodePtr> schedule(NodePtr target) {
  struct Links {
    int unmet = 0;
    std::vector<NodePtr> successors;
  };
  std::unordered_map<Node *, Links> links;
  std::map<uint64_t, NodePtr> ready;
  for (std::vector<NodePtr> unseen{std::move(target)}; !unseen.empty();) {
    NodePtr node = std::move(unseen.back());
    unseen.pop_back();
    for (const NodePtr &earlier : node->after) {
      if (earlier->done)
        continue;
      if (!links.contains(earlier.get()))
        unseen.push_back(earlier);
      links[earlier.get()].successors.push_back(node);
      ++links[node.get()].unmet;
    }
    if (links[node.get()].unmet == 0)
      ready[node->serial] = node;
  }

  std::vector<NodePtr> order;
  while (!ready.empty()) {
    order.push_back(ready.extract(std::prev(ready.end())).mapped());
    for (const NodePtr &later : links[order.back().get()].successors)
      if (--links[later.get()].unmet == 0)
        ready[later->serial] = later;
  }
  return order;
}

/// Another thread may have got there first, at any wait.
static bool advance(Node &node) {
  throwIfFaulted();
  if (node.done)
    return true;
  if (!std::exchange(node.started, true) && node.work.start)
    node.work.start();
  if (node.work.poll && !node.work.poll())
    return false;
  ++activity;
  node = {.started = true, .done = true, .doneAt = Clock::now()};
  return true;
}

bool finish(NodePtr target, Clock::duration patience) {
  if (!target || target->done)
    return true;
  for (const NodePtr &node : schedule(std::move(target))) {
    Clock::time_point start = Clock::now();
    while (!advance(*node)) {
      if (Clock::now() - start > patience)
        return false;
      Fabric::awaitChange();
    }
  }
  return true;
}

bool query(const NodePtr &node) {
  if (!node || node->done)
    return true;
  bool didNothingElse =
      std::exchange(node->activityAtQuery, activity) == activity;
  if (!didNothingElse && ++node->queries < 100)
    return false;
  // Without a pause, a program that polls would take a core from its peers.
  return finish(node, std::chrono::milliseconds(5));
}

} // namespace emulator
