#include "data/ForeignKeys.h"

#include "support/Text.h"

#include <bit>

namespace sprun {
namespace {

enum class Meaning {
  /// 0 for padding. Some trainers also number packed documents in it.
  AttentionMask,
  /// For each token, whether it is trained.
  TokenMask,
  Positions,
  DocumentIds,
  DocumentLengths,
  DocumentBounds,
  /// Of the record, or of each token. Only 1 is followed.
  Weight,
  /// False or 0 if the record is not to be trained.
  Flag,
  InvertedFlag,
  /// A flag if it is true or false, and a measurement if it is a number.
  Loss,
  /// False for an undesirable answer, as in KTO's data. A number may be a
  /// class.
  Verdict,
  Margin,
  OtherLoss,
  ShiftedLabels,
  /// Which parts of a chat are trained.
  TrainedParts,
  /// For each token of a record that has answers, and so reads no labels.
  AnswerLabels,
  /// Images, video or sound, or what a processor makes of them.
  Media,
  /// For each token, whether it stands for a piece of an image or a video.
  MediaTokens,
};

std::optional<Meaning> findMeaning(std::string_view key) {
  using enum Meaning;
  static const std::map<std::string_view, Meaning> meanings = {
      {"attention_mask", AttentionMask},
      {"completion_mask", TokenMask},
      {"assistant_masks", TokenMask},
      {"assistant_tokens_mask", TokenMask},
      {"loss_mask", TokenMask},
      {"response_mask", TokenMask},
      {"action_mask", TokenMask},
      {"mask", TokenMask},
      {"position_ids", Positions},
      {"document_ids", DocumentIds},
      {"seq_lengths", DocumentLengths},
      {"seq_lens", DocumentLengths},
      {"cu_seqlens", DocumentBounds},
      {"weight", Weight},
      {"weights", Weight},
      {"loss_weight", Weight},
      {"loss_weights", Weight},
      {"loss_scale", Weight},
      {"loss_scales", Weight},
      {"sample_weight", Weight},
      {"token_weights", Weight},
      {"loss", Loss},
      {"train", Flag},
      {"training", Flag},
      {"trainable", Flag},
      {"step_loss_mask", Flag},
      {"kto_tag", Flag},
      {"masked", InvertedFlag},
      {"label", Verdict},
      {"margin", Margin},
      {"advantage", OtherLoss},
      {"advantages", OtherLoss},
      {"token_level_rewards", OtherLoss},
      {"teacher_ids", OtherLoss},
      {"teacher_logprobs", OtherLoss},
      {"target_logprobs", OtherLoss},
      {"train_on_input", TrainedParts},
      {"train_on_inputs", TrainedParts},
      {"roles_to_train", TrainedParts},
      {"mask_history", TrainedParts},
      {"labels", AnswerLabels},
      {"chosen_labels", AnswerLabels},
      {"rejected_labels", AnswerLabels},
      {"prompt_attention_mask", AttentionMask},
      {"chosen_attention_mask", AttentionMask},
      {"rejected_attention_mask", AttentionMask},
      {"image", Media},
      {"images", Media},
      {"image_url", Media},
      {"image_path", Media},
      {"image_sizes", Media},
      {"image_grid_thw", Media},
      {"pixel_values", Media},
      {"video", Media},
      {"videos", Media},
      {"video_grid_thw", Media},
      {"pixel_values_videos", Media},
      {"audio", Media},
      {"audios", Media},
      {"input_features", Media},
      {"mm_token_type_ids", MediaTokens},
      {"shift_labels", ShiftedLabels}};
  auto found = meanings.find(lowerCase(key));
  return found == meanings.end() ? std::nullopt : std::optional(found->second);
}

void checkTokenMask(std::string_view key, std::span<const double> flags,
                    const Record &record, const TrainingTask &task) {
  if (!task.traits.labelsAreTokens)
    return;
  if (std::ranges::any_of(flags,
                          [](double flag) { return flag != 0 && flag != 1; }))
    throw badInput("{} must hold only 0 and 1", printable(key));
  if (std::ranges::count(flags, 0) == 0)
    return;
  if (record.labels.empty() && record.answers.empty())
    throw badInput("has {} and no labels. spdata makes them from it.",
                   printable(key));
  bool agrees = flags.size() == record.labels.size();
  for (size_t at = 0; agrees && at < flags.size(); ++at)
    agrees = flags[at] != 0 || record.labels[at] == ignoredLabel;
  if (!agrees)
    throw badInput("{} leaves out tokens that the record would train. Make the "
                   "two agree, or remove the key.",
                   printable(key));
}

/// Such as [[0, 1]], [1, null] or "[0, 1]". A list of words or of objects only
/// shares a key's name.
bool isMalformedList(std::string_view shown) {
  if (shown.starts_with('"'))
    shown.remove_prefix(1);
  return shown.size() > 1 && shown[0] == '[' &&
         (std::string_view("[-0123456789").find(shown[1]) !=
              std::string_view::npos ||
          shown.starts_with("[null") || shown.starts_with("[true") ||
          shown.starts_with("[false"));
}

bool countsFromZero(std::span<const double> positions) {
  for (size_t at = 0; at < positions.size(); ++at)
    if (positions[at] != static_cast<double>(at))
      return false;
  return true;
}

void checkKey(const JsonRecord &line, std::string_view key, Meaning meaning,
              const Record &record, const TrainingTask &task) {
  // The other tasks have read their labels already.
  if (meaning == Meaning::AnswerLabels && !task.traits.ranksAnswers)
    return;
  std::vector<double> numbers = line.readNumbers(key);
  auto areAll = [&](double value) {
    return std::ranges::count(numbers, value) == std::ssize(numbers);
  };
  auto refuseIf = [&](bool holds, std::string_view reason) {
    if (holds)
      throw badInput("{} is {}, which {}", printable(key), line.show(key),
                     reason);
  };
  constexpr std::string_view
      packs =
          "marks packed documents. Give each its own record, as spdata does.",
      leavesOut =
          "says not to train on the record. Remove the record, or the key.",
      isNotText = "is for an image, a video or a sound, and only text is "
                  "trained. Remove the record.";
  // Showing a value takes time, so a list of numbers is shown only in an error.
  std::string shown = numbers.size() > 1 ? "" : lowerCase(line.show(key));
  bool isMalformed = numbers.empty() && isMalformedList(shown);
  bool isFalse = shown == "false" || shown == R"("false")";
  bool isProse = numbers.empty() && !isMalformed &&
                 (shown == "[]" || shown.starts_with('"'));
  bool needsNumbers = meaning != Meaning::Verdict &&
                      meaning != Meaning::OtherLoss &&
                      meaning != Meaning::Media &&
                      (meaning != Meaning::Margin || task.traits.ranksAnswers);
  refuseIf(needsNumbers && isMalformed,
           "is not a flat list of numbers. Give one, or remove the key.");
  bool varies = !numbers.empty() && !areAll(numbers.front());
  switch (meaning) {
  case Meaning::AttentionMask:
    if (std::ranges::count(numbers, 0) > 0)
      throw badInput("{} marks padding. Leave the padding out: "
                     "records are packed into rows.",
                     printable(key));
    return refuseIf(varies, packs);
  case Meaning::TokenMask:
    return checkTokenMask(key, numbers, record, task);
  case Meaning::Positions:
    return refuseIf(!countsFromZero(numbers),
                    "does not count from 0 in steps of 1. If it marks packed "
                    "documents, give each its own record, as spdata does.");
  case Meaning::DocumentIds:
    return refuseIf(varies, packs);
  case Meaning::DocumentLengths:
    return refuseIf(numbers.size() > 1, packs);
  case Meaning::DocumentBounds:
    return refuseIf(numbers.size() > 2, packs);
  case Meaning::Weight:
    return refuseIf(
        !areAll(1),
        "weights the loss, and the plan does not read that key. lm, mlm and "
        "classify read `weights`, and the label -100 leaves out a token.");
  case Meaning::Flag:
    return refuseIf(std::ranges::count(numbers, 0) > 0, leavesOut);
  case Meaning::InvertedFlag:
    return refuseIf(!areAll(0), leavesOut);
  case Meaning::Loss:
    return refuseIf(
        isFalse || (numbers.size() > 1 && std::ranges::count(numbers, 0) > 0),
        leavesOut);
  case Meaning::Verdict:
    return refuseIf(
        task.traits.labelsAreTokens && isFalse,
        "marks an undesirable answer. Remove the record, or the key.");
  case Meaning::Margin:
    return refuseIf(task.traits.ranksAnswers && !areAll(0),
                    "is a margin between the answers, and the loss has none. "
                    "Remove the key.");
  case Meaning::OtherLoss:
    return refuseIf(!isProse,
                    "is for another loss than the plan's. Remove the key to "
                    "train without it.");
  case Meaning::TrainedParts:
    return refuseIf(
        !isProse,
        "chooses what is trained, and only labels do that here. Remove the "
        "key, and use the label -100 to leave out a token.");
  case Meaning::AnswerLabels:
    return refuseIf(std::ranges::count(numbers, ignoredLabel) > 0,
                    "leaves out tokens, and every token of an answer is "
                    "trained. Move them to prompt_ids, and remove the key.");
  case Meaning::Media:
    return refuseIf(shown != "[]" && shown != R"("")", isNotText);
  case Meaning::MediaTokens:
    return refuseIf(!areAll(0), isNotText);
  case Meaning::ShiftedLabels:
    return refuseIf(!numbers.empty(),
                    "is not read. Give labels, aligned with input_ids.");
  }
}

bool readsField(const RecordRules &rules, std::string_view key) {
  return std::ranges::find(rules.fields, key, &FieldSpec::key) !=
         rules.fields.end();
}

/// An optional field under another trainer's name would be dropped unnoticed.
void checkSynonyms(const JsonRecord &line, const RecordRules &rules) {
  auto check = [&](std::string_view key,
                   std::initializer_list<std::string_view> synonyms) {
    if (!readsField(rules, key) || line.has(key))
      return;
    for (std::string_view synonym : synonyms)
      if (line.has(synonym) && !readsField(rules, synonym))
        throw badInput("{} is not read. Call it {}, with an entry for each "
                       "token, or remove it.",
                       synonym, key);
  };
  check(keys::logProbs,
        {"log_probs", "old_logprobs", "old_log_probs", "old_per_token_logps",
         "rollout_log_probs", "rollout_logprobs", "sampling_logprobs"});
  check(keys::referenceLogProbs,
        {"reference_log_probs", "ref_logprobs", "ref_log_prob", "ref_log_probs",
         "ref_per_token_logps"});
}

} // namespace

void checkForeignKeys(const JsonRecord &line, const Record &record,
                      const RecordRules &rules) {
  for (std::string_view key : line.listKeys())
    if (std::optional<Meaning> meaning = findMeaning(key);
        meaning && line.has(key) && !readsField(rules, lowerCase(key)) &&
        !(rules.onlyScores && meaning == Meaning::OtherLoss))
      checkKey(line, key, *meaning, record, *rules.task);
  if (!rules.onlyScores)
    checkSynonyms(line, rules);
}

bool isNeutralWeight(const JsonRecord &line, const FieldSpec &field) {
  if (field.key != keys::weights || !field.isOptional ||
      field.fallback != std::bit_cast<int32_t>(1.0F))
    return false;
  std::vector<double> numbers = line.readNumbers(field.key);
  return numbers.empty()
             ? !isMalformedList(lowerCase(line.show(field.key)))
             : std::ranges::count(numbers, 1) == std::ssize(numbers);
}

} // namespace sprun
