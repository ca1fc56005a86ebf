#include "data/FieldReader.h"

#include "data/ForeignKeys.h"
#include "support/Text.h"

#include <bit>
#include <cmath>

namespace sprun {
namespace {

class FieldReader {
public:
  FieldReader(JsonRecord &line, const Record &record, const RecordRules &rules)
      : line(line), record(record), rules(rules), task(rules.task->traits),
        words(line.makeList("fields")), encoder(words, rules.fields.size()) {}

  std::span<const int32_t> readAll() {
    for (size_t index = 0; index < rules.fields.size(); ++index) {
      const FieldSpec &field = rules.fields[index];
      if (line.has(field.key) && !isNeutralWeight(line, field))
        read(index);
      else if (std::string need = explainNeed(field, rules); !need.empty())
        throw line.lacks(fmt::format("{}, which {}", field.key, need));
    }
    return words;
  }

private:
  /// A list has an entry for each token, for each answer, or for a class.
  size_t countEntries() const {
    if (task.ranksAnswers)
      return record.answerLengths.size();
    return task.labelsAreTokens ? record.tokens.size() : 1;
  }

  /// The entries that belong to no target may hold anything.
  bool isTarget(size_t entry) const {
    if (task.ranksAnswers || !task.labelsAreTokens)
      return true;
    return (entry > 0 || !task.isCausal) &&
           (record.labels.empty() || record.labels[entry] != ignoredLabel);
  }

  static bool fits(const FieldSpec &field, double number) {
    if (field.idLimit == 0)
      return std::abs(number) <= std::numeric_limits<float>::max();
    return number >= 0 && number < static_cast<double>(field.idLimit) &&
           number == std::floor(number);
  }

  static int32_t encode(const FieldSpec &field, double number) {
    return field.idLimit > 0
               ? static_cast<int32_t>(number)
               : std::bit_cast<int32_t>(static_cast<float>(number));
  }

  static std::string describe(const FieldSpec &field) {
    if (field.idLimit > 0)
      return fmt::format("a list of token ids from 0 to {}", field.idLimit - 1);
    return field.width > 1 ? "a list of finite numbers" : "a finite number";
  }

  void checkEntry(const FieldSpec &field, size_t entry,
                  std::span<const double> numbers) const {
    if (numbers.empty() ||
        !std::ranges::all_of(numbers, [&](double x) { return fits(field, x); }))
      throw badInput("{}[{}] must be {}, not {}", field.key, entry,
                     describe(field), line.showEntry(field.key, entry));
    if (std::ssize(numbers) > field.width)
      throw badInput(
          "{}[{}] has {}, and the plan has room for {}{}", field.key, entry,
          formatCount(std::ssize(numbers), "number"), field.width,
          task.name == "distill" ? ". Compile with a larger --max-top-k." : "");
  }

  void checkCount(const FieldSpec &field, size_t count) const {
    if (count == countEntries())
      return;
    if (task.ranksAnswers)
      throw badInput("has {} answers and {} {}. Give one number, or one for "
                     "each answer.",
                     countEntries(), count, field.key);
    if (!task.labelsAreTokens)
      throw badInput("{} must be one number, not {}", field.key,
                     line.show(field.key));
    throw badInput("has {} input_ids and {} {}. Give an entry for each token, "
                   "unshifted: entry i is about predicting token i.",
                   countEntries(), count, field.key);
  }

  /// Lists of one width describe the same things, such as a teacher's tokens.
  void checkAlike(const FieldSpec &field, std::vector<size_t> lengths) {
    auto [found, isNew] =
        listsByWidth.try_emplace(field.width, &field, lengths);
    const auto &[other, expected] = found->second;
    if (auto [own, theirs] = std::ranges::mismatch(lengths, expected);
        own != lengths.end())
      throw badInput("{0}[{1}] has {2}, and {3}[{1}] has {4}", other->key,
                     own - lengths.begin(),
                     formatCount(static_cast<int64_t>(*theirs), "number"),
                     field.key, *own);
  }

  void read(size_t index) {
    const FieldSpec &field = rules.fields[index];
    bool isNumber = field.width == 1 && field.idLimit == 0;
    if (std::optional<double> number = line.readReal(field.key);
        number && isNumber && fits(field, *number))
      return encoder.addConstant(index, encode(field, *number));
    std::optional<NumberLists> lists = line.readNumberLists(field.key);
    if (!lists)
      throw badInput("{} must be {}a list with {} for each {}, not {}",
                     field.key, isNumber ? "a finite number, or " : "",
                     isNumber ? "one" : describe(field),
                     task.ranksAnswers ? "answer" : "token",
                     line.show(field.key));
    checkCount(field, lists->size());

    std::vector<size_t> lengths(lists->size());
    size_t first = lists->size(), end = first;
    for (size_t entry = 0; entry < lists->size(); ++entry) {
      if (!isTarget(entry))
        continue;
      checkEntry(field, entry, (*lists)[entry]);
      lengths[entry] = (*lists)[entry].size();
      first = std::min(first, entry);
      end = entry + 1;
    }
    size_t width = std::ranges::max(lengths);
    std::span<int32_t> values = encoder.addEntries(
        index, static_cast<int64_t>(first), static_cast<int64_t>(end),
        static_cast<int64_t>(width), field.padding);
    for (size_t entry = first; entry < end; ++entry)
      for (size_t at = 0; at < lengths[entry]; ++at)
        values[(entry - first) * width + at] =
            encode(field, (*lists)[entry][at]);
    if (field.width > 1)
      checkAlike(field, std::move(lengths));
  }

  JsonRecord &line;
  const Record &record;
  const RecordRules &rules;
  const TrainingTask::Traits &task;
  std::vector<int32_t> &words;
  FieldEncoder encoder;
  std::map<int64_t, std::pair<const FieldSpec *, std::vector<size_t>>>
      listsByWidth;
};

} // namespace

std::span<const int32_t> readFields(JsonRecord &line, const Record &record,
                                    const RecordRules &rules) {
  return FieldReader(line, record, rules).readAll();
}

std::string explainNeed(const FieldSpec &field, const RecordRules &rules) {
  if (rules.onlyScores)
    return "";
  if (!field.isOptional)
    return "the plan's loss needs";
  auto setting = rules.settings.find(field.neededBy);
  if (setting == rules.settings.end() || setting->second == 0)
    return "";
  return fmt::format("the loss needs unless {} is 0", field.neededBy);
}

} // namespace sprun
