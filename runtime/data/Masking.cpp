#include "data/Masking.h"

#include "data/Packer.h"
#include "support/Random.h"

namespace sprun {

std::shared_ptr<const void> Masking::apply(Sequence &sequence) const {
  size_t length = sequence.tokens.size();
  auto values =
      std::make_shared<std::vector<int32_t>>(2 * length, ignoredLabel);
  std::span tokens = std::span(*values).first(length);
  std::span labels = std::span(*values).last(length);
  // Dropout's generator has the seed itself.
  Random random(~sequence.seed);
  for (size_t at = 0; at < length; ++at) {
    tokens[at] = sequence.tokens[at];
    uint64_t bits = random.bits(sequence.start + at), perMille = bits % 1000;
    if (perMille >= 150 || specialTokens.contains(tokens[at]))
      continue;
    labels[at] = tokens[at];
    if (perMille < 120)
      tokens[at] = token.value_or(0);
    else if (perMille < 135)
      tokens[at] = static_cast<int32_t>(bits / 1000 % vocabulary);
  }
  sequence.tokens = tokens;
  sequence.labels = labels;
  sequence.targets = countLabels(labels);
  return values;
}

} // namespace sprun
