#include "data/PrefixOrder.h"

#include <algorithm>
#include <deque>
#include <map>
#include <ranges>

namespace sprun {
namespace {

/// A node of a radix tree.
struct PrefixNode {
  /// The tokens between its parent and itself.
  TokenSpan edge;
  /// By the first token of their edges.
  std::map<int32_t, PrefixNode *> children;
  /// The lists that end here.
  std::vector<size_t> endings;
};

/// The first node is the root. Returns the node at which `rest` ends.
PrefixNode &insertTokens(std::deque<PrefixNode> &nodes, TokenSpan rest) {
  PrefixNode *node = &nodes.front();
  while (!rest.empty()) {
    PrefixNode *&child = node->children[rest.front()];
    if (!child)
      return *(child = &nodes.emplace_back(PrefixNode{rest}));
    int64_t common = countCommonTokens(child->edge, rest);
    if (common < std::ssize(child->edge)) {
      PrefixNode &fork = nodes.emplace_back(PrefixNode{rest.first(common)});
      child->edge = child->edge.subspan(common);
      fork.children[child->edge.front()] = child;
      child = &fork;
    }
    node = child;
    rest = rest.subspan(common);
  }
  return *node;
}

} // namespace

int64_t countCommonTokens(TokenSpan one, TokenSpan other) {
  return std::ranges::mismatch(one, other).in1 - one.begin();
}

std::vector<size_t> sortByPrefix(std::span<const TokenSpan> lists) {
  std::deque<PrefixNode> nodes(1);
  for (size_t index = 0; index < lists.size(); ++index)
    insertTokens(nodes, lists[index]).endings.push_back(index);

  std::vector<size_t> order;
  order.reserve(lists.size());
  for (std::vector stack = {&nodes.front()}; !stack.empty();) {
    const PrefixNode &node = *stack.back();
    stack.pop_back();
    order.insert(order.end(), node.endings.begin(), node.endings.end());
    for (const auto &[token, child] : std::views::reverse(node.children))
      stack.push_back(child);
  }
  return order;
}

} // namespace sprun
