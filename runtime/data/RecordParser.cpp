#include "data/RecordParser.h"

#include "support/Error.h"
#include "support/Text.h"

#include <simdjson.h>

#include <cmath>

namespace sprun {
namespace {

namespace dom = simdjson::dom;

class Parser final : public RecordParser {
public:
  explicit Parser(const RecordRules &rules)
      : vocabulary(rules.vocabulary), objective(rules.objective),
        classes(rules.classes), typeCount(rules.tokenTypes) {
    constexpr size_t maxNesting = 64;
    if (parser.allocate(1 << 16, maxNesting + 1))
      throw std::bad_alloc();
  }

  Record parse(std::string_view line) override {
    dom::element root;
    if (simdjson::error_code error =
            parser.parse(line.data(), line.size()).get(root))
      throw error == simdjson::DEPTH_ERROR
          ? badInput("is nested more than 64 levels deep")
          : badInput("is not valid JSON ({})", describe(error));
    if (root.get(record))
      throw badInput(
          R"(must be one JSON object, as in {{"input_ids": [1, 2]}})");
    return ranksAnswers(objective) ? readGroup() : readSequence();
  }

private:
  Record readSequence() {
    if (!readIds("input_ids", tokens))
      throw lacks("input_ids");
    if (tokens.empty())
      throw badInput("input_ids is empty");
    if (objective == Objective::Classify)
      labels = {readClass()};
    else if (readIds("labels", labels) && labels.size() != tokens.size())
      throw badInput("has {} input_ids and {} labels. Give a label for each "
                     "token, unshifted, with -100 to ignore one.",
                     tokens.size(), labels.size());
    refuseUnreadMasks();
    if (isBidirectional(objective)) {
      refuseOwnMask();
      return {
          .tokens = tokens, .labels = labels, .tokenTypes = readTokenTypes()};
    }
    // GPT-2 would add their embeddings, and other decoders take none.
    if (find("token_type_ids") &&
        std::ranges::any_of(readTokenTypes(), std::identity()))
      throw badInput("has token_type_ids other than 0, which are for the tasks "
                     "mlm and classify");
    return {.tokens = tokens, .labels = labels, .mask = readMask()};
  }

  int32_t readClass() const {
    // transformers' collators take either name.
    std::optional<dom::element> value =
        find("label") ? find("label") : find("labels");
    if (!value)
      throw lacks("label");
    std::optional<int64_t> label = toInteger(*value);
    if (!label || *label < 0 || *label >= classes)
      throw badInput(
          "label is {}, and the plan's labels are the integers from 0 to {}. "
          "spcc's --num-labels sets how many.",
          show(*value), classes - 1);
    return static_cast<int32_t>(*label);
  }

  std::span<const int32_t> readTokenTypes() {
    constexpr std::string_view key = "token_type_ids";
    std::optional<dom::element> value = find(key);
    if (!value)
      return {};
    types.clear();
    for (dom::element item : asList(*value, key, "integers")) {
      int64_t type = asInteger(item, key, types.size());
      if (type < 0 || type >= typeCount)
        throw badInput(
            "{}[{}] is {}, and the model's token types are from 0 to {}", key,
            types.size(), type, typeCount - 1);
      types.push_back(static_cast<int32_t>(type));
    }
    if (types.size() != tokens.size())
      throw badInput("has {} input_ids and {} {}", tokens.size(), types.size(),
                     key);
    return types;
  }

  void refuseOwnMask() {
    if (find("startend_row_indices") ||
        (find("causal") && readMask().isCausal == isBidirectional(objective)))
      throw badInput("brings its own mask, which is for the task lm");
  }

  Record readGroup() {
    if (!readIds("prompt_ids", tokens))
      throw lacks("prompt_ids");
    if (tokens.empty() && objective == Objective::Dpo)
      throw badInput(
          "prompt_ids is empty, so nothing predicts an answer's first token");
    refuseOwnMask();
    answers.clear();
    answerLengths.clear();
    if (std::optional<dom::element> ranked = find("ranked_ids")) {
      for (dom::element answer : asList(*ranked, "ranked_ids", "answers"))
        addAnswer(answer, fmt::format("ranked_ids[{}]", answerLengths.size()));
      if (answerLengths.size() < 2)
        throw badInput("ranked_ids must have at least two answers");
    } else {
      for (std::string_view key : {"chosen_ids", "rejected_ids"}) {
        if (!find(key))
          throw lacks(key);
        addAnswer(*find(key), key);
      }
    }
    return {
        .tokens = tokens, .answers = answers, .answerLengths = answerLengths};
  }

  void addAnswer(dom::element answer, std::string_view name) {
    size_t before = answers.size();
    appendIds(answer, name, answers);
    if (answers.size() == before)
      throw badInput("{} is empty", name);
    answerLengths.push_back(static_cast<int32_t>(answers.size() - before));
  }

  RecordMask readMask() {
    RecordMask mask;
    if (auto causal = find("causal"); causal && causal->get(mask.isCausal))
      throw badInput("causal must be true or false, not {}", show(*causal));
    constexpr std::string_view key = "startend_row_indices";
    std::optional<dom::element> value = find(key);
    if (!value)
      return mask;
    bounds.clear();
    size_t token = 0;
    auto add = [&](dom::element item) {
      int64_t bound = asInteger(item, key, token);
      if (bound < 0 || bound > std::ssize(tokens))
        throw badInput("{}[{}] has {}, and a bound must be from 0 to {}, the "
                       "record's length",
                       key, token, bound, tokens.size());
      bounds.push_back(static_cast<int32_t>(bound));
    };
    for (dom::element entry : asList(*value, key, "each token's bounds")) {
      if (dom::array list; entry.get(list))
        add(entry);
      else
        for (dom::element item : list)
          add(item);
      if (token == 0)
        mask.width = static_cast<int32_t>(bounds.size());
      if (bounds.size() != ++token * mask.width)
        throw badInput("{}[{}] must have {}, as the first token has", key,
                       token - 1, formatCount(mask.width, "bound"));
    }
    if (token != tokens.size())
      throw badInput("has {} input_ids, and {} for {}. Give a list of bounds "
                     "for each token.",
                     tokens.size(), key,
                     formatCount(static_cast<int64_t>(token), "token"));
    if (mask.width == 0 || !mask.isForm())
      throw badInput("{} has {} for each token. A causal mask has 1 or 2, and "
                     "one with \"causal\": false has 2 or 4.",
                     key, formatCount(mask.width, "bound"));
    mask.bounds = bounds;
    return mask;
  }

  static std::string show(dom::element value) {
    return printable(simdjson::minify(value), 40);
  }

  Error lacks(std::string_view key) const {
    std::string_view advice =
        !ranksAnswers(objective) && find("prompt_ids")
            ? ". For preferences, compile with --task reward or --task dpo."
            : "";
    return badInput("has no {}. Its keys are: {}{}", key, printable(keys()),
                    advice);
  }

  /// simdjson's messages start with the name of their code.
  static std::string_view describe(simdjson::error_code error) {
    std::string_view message = simdjson::error_message(error);
    message.remove_prefix(message.find(' ') + 1);
    return message.substr(0, message.find_first_of(".:"));
  }

  /// A null counts as absent.
  std::optional<dom::element> find(std::string_view key) const {
    dom::element value;
    if ((record[key].get(value) &&
         record.at_key_case_insensitive(key).get(value)) ||
        value.is_null())
      return std::nullopt;
    return value;
  }

  std::string keys() const {
    std::string text;
    for (dom::key_value_pair field : record)
      text += fmt::format("{}{}", text.empty() ? "" : ", ", field.key);
    return text;
  }

  static dom::array asList(dom::element value, std::string_view name,
                           std::string_view items) {
    dom::array list;
    if (value.get(list))
      throw badInput("{} must be a list of {}, not {}", name, items,
                     show(value));
    return list;
  }

  static std::optional<int64_t> toInteger(dom::element item) {
    if (int64_t value = 0; !item.get(value))
      return value;
    // Tables that went through a data frame have 5.0 for 5.
    double real = 0;
    if (item.get(real) || real != std::floor(real) || std::abs(real) > 1e18)
      return std::nullopt;
    return static_cast<int64_t>(real);
  }

  static int64_t asInteger(dom::element item, std::string_view name,
                           size_t index) {
    if (std::optional<int64_t> value = toInteger(item))
      return *value;
    throw badInput("{}[{}] must be an integer, not {}", name, index,
                   show(item));
  }

  void appendIds(dom::element value, std::string_view name,
                 std::vector<int32_t> &ids) const {
    bool mayIgnore = name == "labels";
    size_t index = 0;
    for (dom::element item : asList(value, name, "integers")) {
      int64_t id = asInteger(item, name, index);
      if ((id < 0 || id >= vocabulary) && (id != ignoredLabel || !mayIgnore))
        throw badInput("{}[{}] is {}, outside the model's vocabulary of {} "
                       "(0 to {}). Was it made with this model's tokenizer?",
                       name, index, id, vocabulary, vocabulary - 1);
      ids.push_back(static_cast<int32_t>(id));
      ++index;
    }
  }

  bool readIds(std::string_view key, std::vector<int32_t> &ids) const {
    ids.clear();
    std::optional<dom::element> value = find(key);
    if (value)
      appendIds(*value, key, ids);
    return value.has_value();
  }

  /// Training on through any of these would be silently wrong.
  void refuseUnreadMasks() const {
    if (hasZero("attention_mask"))
      throw badInput("attention_mask marks padding. Leave the padding out: "
                     "records are packed into rows.");
    for (std::string_view key : {"completion_mask", "assistant_masks"})
      if (labels.empty() && hasZero(key))
        throw badInput("has {} and no labels. spdata makes them from it.", key);
  }

  bool hasZero(std::string_view key) const {
    std::optional<dom::element> mask = find(key);
    if (dom::array flags; mask && !mask->get(flags))
      for (dom::element item : flags)
        if (double value = 1; !item.get(value) && value == 0)
          return true;
    return false;
  }

  int64_t vocabulary;
  Objective objective;
  int64_t classes, typeCount;
  std::vector<int32_t> tokens, labels, types, bounds, answers, answerLengths;
  dom::parser parser;
  dom::object record;
};

} // namespace

std::unique_ptr<RecordParser> makeRecordParser(const RecordRules &rules) {
  return std::make_unique<Parser>(rules);
}

} // namespace sprun
