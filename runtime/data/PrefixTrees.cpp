#include "data/PrefixTrees.h"

#include "data/BestFit.h"
#include "data/PrefixOrder.h"
#include "data/SharedPath.h"

namespace sprun {
namespace {

/// Sequences that fit in one row, as a list that `TreeSplitter::following`
/// links. It holds their places in depth-first order.
struct Subtree {
  size_t first, last;
  /// With its own copy of all that it shares with others.
  int64_t columns;
  /// The least index among its sequences. Ties in packing go by this, so that
  /// the records' shuffle still decides them.
  size_t earliest;
};

/// Splits a forest into trees that fit in a row. It joins subtrees from the
/// deepest fork upwards, so a split repeats as short a prefix as it can.
class TreeSplitter {
public:
  /// `order` has the sequences' indices, depth first.
  TreeSplitter(std::span<Sequence> sequences, std::span<const size_t> order,
               const PackingRules &rules)
      : sequences(sequences), order(order), rules(rules),
        following(order.size()) {}

  void addTreesTo(std::vector<std::vector<size_t>> &trees) {
    for (const Subtree &subtree : split()) {
      std::vector<size_t> &tree = trees.emplace_back();
      for (size_t place = subtree.first;; place = following[place]) {
        tree.push_back(order[place]);
        if (place == subtree.last)
          break;
      }
    }
  }

private:
  struct Fork {
    /// How many tokens its subtrees share.
    int64_t depth;
    std::vector<Subtree> subtrees;
  };

  Sequence &at(size_t place) const { return sequences[order[place]]; }

  std::vector<Subtree> split() {
    SharedPath path(rules);
    std::vector<Fork> forks = {{0}};
    std::vector<Subtree> pending;
    for (size_t place = 0; place <= order.size(); ++place) {
      int64_t depth = place < order.size() ? path.branch(at(place)) : 0;
      while (true) {
        if (forks.back().depth < depth)
          forks.push_back({depth});
        Fork &fork = forks.back();
        fork.subtrees.insert(fork.subtrees.end(), pending.begin(),
                             pending.end());
        if (fork.depth == depth)
          break;
        pending = join(std::move(fork));
        forks.pop_back();
      }
      if (place < order.size())
        pending = {{place, place, at(place).length(), order[place]}};
    }
    return std::move(forks.front().subtrees);
  }

  std::vector<Subtree> join(Fork fork) {
    std::vector<Subtree> &parts = fork.subtrees, joined;
    std::ranges::sort(parts, {}, &Subtree::earliest);
    // A branch also saves its last token.
    int64_t saved = fork.depth + 1;
    std::vector<int64_t> sizes;
    sizes.reserve(parts.size());
    for (const Subtree &part : parts)
      sizes.push_back(part.columns - saved);
    for (std::vector<size_t> &bin :
         packByBestFit(sizes, rules.rowLength - saved)) {
      std::ranges::sort(bin, {},
                        [&](size_t part) { return parts[part].first; });
      Subtree &whole = joined.emplace_back(parts[bin.front()]);
      for (size_t index : std::span(bin).subspan(1)) {
        const Subtree &part = parts[index];
        at(part.first).shared = fork.depth;
        following[whole.last] = part.first;
        whole = {whole.first, part.last, whole.columns + sizes[index],
                 std::min(whole.earliest, part.earliest)};
      }
    }
    return joined;
  }

  std::span<Sequence> sequences;
  std::span<const size_t> order;
  const PackingRules &rules;
  std::vector<size_t> following;
};

bool isPlainCausal(const Sequence &sequence) {
  return sequence.answers.empty() && sequence.mask.isCausal &&
         sequence.mask.width == 0;
}

} // namespace

std::vector<std::vector<size_t>> buildPrefixTrees(std::span<Sequence> sequences,
                                                  const PackingRules &rules) {
  std::vector<std::vector<size_t>> trees;
  // LongRoPE rotates a token by the length of its whole sequence, so short and
  // long sequences make separate forests.
  std::vector<size_t> forests[2];
  for (size_t index = 0; index < sequences.size(); ++index) {
    if (isPlainCausal(sequences[index]))
      forests[sequences[index].length() > rules.shortLength].push_back(index);
    else
      trees.push_back({index});
  }
  for (const std::vector<size_t> &members : forests) {
    std::vector<TokenSpan> lists;
    lists.reserve(members.size());
    for (size_t index : members)
      lists.push_back(sequences[index].tokens);
    std::vector<size_t> order = sortByPrefix(lists);
    for (size_t &index : order)
      index = members[index];
    TreeSplitter(sequences, order, rules).addTreesTo(trees);
  }
  std::ranges::sort(trees, {}, [](const auto &tree) { return tree.front(); });
  return trees;
}

void RowCursor::enter(const Sequence &sequence) {
  path.resize(sequence.shared);
  first = next;
  for (int64_t end = first + sequence.columns(); next < end; ++next)
    path.push_back(next);
}

} // namespace sprun
