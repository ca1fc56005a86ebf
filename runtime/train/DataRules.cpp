#include "train/DataRules.h"

namespace sprun {

static LongRecords toRule(choice::LongRecords chosen) {
  switch (chosen) {
  case choice::LongRecords::Split:
    return LongRecords::Split;
  case choice::LongRecords::Truncate:
    return LongRecords::Truncate;
  case choice::LongRecords::Refuse:
    return LongRecords::Refuse;
  case choice::LongRecords::Auto:
    break;
  }
  return LongRecords::Auto;
}

PackingRules makePackingRules(const BatchShape &shape,
                              const DataOptions &options, bool scoresRecords) {
  return {.rowLength = shape.rowLength,
          .longRecords = toRule(*options.longRecords),
          .windowRecords = *options.window,
          .task = &shape.task,
          .positions = shape.positions,
          .attentionWindow = shape.attentionWindow,
          .shortLength = shape.shortLength,
          .isRecurrent = shape.isRecurrent,
          .mergesTargets = shape.sumsTargets && !scoresRecords,
          .attentionWindows = shape.attentionWindows,
          .fields = shape.fields};
}

Masking chooseMasking(const BatchShape &shape, const DataOptions &options,
                      const ModelFiles &tokenizer) {
  Masking masking = readMasking(tokenizer);
  masking.vocabulary = shape.vocabulary;
  int64_t token = options.maskTokenId.valueOr(masking.token.value_or(-1));
  if (token >= masking.vocabulary)
    throw badInput("the mask token is {}, outside the model's vocabulary of "
                   "{}. Give another --mask-token-id.",
                   token, masking.vocabulary);
  if (token >= 0)
    masking.token = token;
  return masking;
}

bool chooseSharing(const BatchShape &shape, const DataOptions &options,
                   bool byDefault) {
  return (options.sharePrefixes.given() ? *options.sharePrefixes : byDefault) &&
         !shape.findSharingObstacle();
}

std::optional<std::string> findIgnoredSharing(const BatchShape &shape,
                                              const DataOptions &options) {
  std::optional<std::string> obstacle = shape.findSharingObstacle();
  if (!*options.sharePrefixes || !obstacle)
    return std::nullopt;
  return fmt::format("{} is ignored, since {}", options.sharePrefixes.origin(),
                     *obstacle);
}

} // namespace sprun
