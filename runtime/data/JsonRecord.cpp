#include "data/JsonRecord.h"

#include "support/Error.h"
#include "support/Text.h"

#include <fmt/ranges.h>
#include <simdjson.h>

#include <cmath>

namespace sprun {
namespace {

namespace dom = simdjson::dom;

class SimdJsonRecord final : public JsonRecord {
public:
  explicit SimdJsonRecord(const RecordRules &rules)
      : vocabulary(rules.vocabulary), typeCount(rules.tokenTypes) {
    constexpr size_t maxNesting = 64;
    if (parser.allocate(1 << 16, maxNesting + 1))
      throw std::bad_alloc();
  }

  void parse(std::string_view line) override {
    dom::element root;
    if (simdjson::error_code error =
            parser.parse(line.data(), line.size()).get(root))
      throw error == simdjson::DEPTH_ERROR
          ? badInput("is nested more than 64 levels deep")
          : badInput("is not valid JSON ({})", describe(error));
    if (root.get(record))
      throw badInput(
          R"(must be one JSON object, as in {{"input_ids": [1, 2]}})");
  }

  bool has(std::string_view key) const override {
    return find(key).has_value();
  }

  std::vector<std::string_view> listKeys() const override {
    std::vector<std::string_view> all;
    for (dom::key_value_pair field : record)
      all.push_back(field.key);
    return all;
  }

  std::vector<double> readNumbers(std::string_view key) const override {
    std::vector<double> numbers;
    auto add = [&](dom::element item) {
      std::optional<double> number;
      if (bool truth = false; !item.get(truth))
        number = truth;
      else if (std::string_view text; !item.get(text))
        number = parseQuoted(text);
      else if (double real = 0; !item.get(real))
        number = real;
      if (number)
        numbers.push_back(*number);
      return number.has_value();
    };
    std::optional<dom::element> value = find(key);
    if (dom::array list; value && !value->get(list)) {
      for (dom::element item : list)
        if (!add(item))
          return {};
    } else if (value) {
      add(*value);
    }
    return numbers;
  }

  std::string show(std::string_view key) const override {
    return show(*find(key));
  }

  std::string showEntry(std::string_view key, size_t entry) const override {
    return show(find(key)->at(entry).value());
  }

  std::optional<double> readReal(std::string_view key) const override {
    double real = 0;
    return find(key)->get(real) ? std::nullopt : std::optional(real);
  }

  std::optional<NumberLists>
  readNumberLists(std::string_view key) const override {
    dom::array entries;
    if (find(key)->get(entries))
      return std::nullopt;
    NumberLists lists;
    auto add = [&](dom::element item) {
      double real = 0;
      lists.numbers.push_back(item.get(real) ? NAN : real);
    };
    for (dom::element entry : entries) {
      if (dom::array list; entry.get(list))
        add(entry);
      else
        for (dom::element item : list)
          add(item);
      lists.ends.push_back(lists.numbers.size());
    }
    return lists;
  }

  Error lacks(std::string_view key, std::string_view advice) const override {
    return badInput("has no {}. Its keys are: {}{}", key,
                    printable(fmt::to_string(fmt::join(listKeys(), ", "))),
                    advice);
  }

  std::optional<int64_t> readInteger(std::string_view key) const override {
    std::optional<dom::element> value = find(key);
    return value ? toInteger(*value) : std::nullopt;
  }

  std::span<const int32_t> readIds(std::string_view key) override {
    std::vector<int32_t> &ids = makeList(key);
    if (std::optional<dom::element> value = find(key))
      appendIds(*value, key, ids);
    return ids;
  }

  std::vector<std::vector<int32_t>>
  readIdLists(std::string_view key, std::string_view items) const override {
    std::vector<std::vector<int32_t>> all;
    for (dom::element list : asList(*find(key), key, items)) {
      std::string name = fmt::format("{}[{}]", key, all.size());
      appendIds(list, name, all.emplace_back());
    }
    return all;
  }

  std::span<const int32_t> readTokenTypes(size_t length) override {
    constexpr std::string_view key = "token_type_ids";
    std::optional<dom::element> value = find(key);
    if (!value)
      return {};
    std::vector<int32_t> &types = makeList(key);
    for (dom::element item : asList(*value, key, "integers")) {
      int64_t type = asInteger(item, key, types.size());
      if (type < 0 || type >= typeCount)
        throw badInput(
            "{}[{}] is {}, and the model's token types are from 0 to {}", key,
            types.size(), type, typeCount - 1);
      types.push_back(static_cast<int32_t>(type));
    }
    if (types.size() != length)
      throw badInput("has {} input_ids and {} {}", length, types.size(), key);
    return types;
  }

  RecordMask readMask(size_t length) override {
    RecordMask mask;
    if (auto causal = find("causal"); causal && causal->get(mask.isCausal))
      throw badInput("causal must be true or false, not {}", show(*causal));
    constexpr std::string_view key = "startend_row_indices";
    std::optional<dom::element> value = find(key);
    if (!value)
      return mask;
    std::vector<int32_t> &bounds = makeList(key);
    size_t token = 0;
    auto add = [&](dom::element item) {
      int64_t bound = asInteger(item, key, token);
      if (bound < 0 || std::cmp_greater(bound, length))
        throw badInput("{}[{}] has {}, and a bound must be from 0 to {}, the "
                       "record's length",
                       key, token, bound, length);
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
    if (token != length)
      throw badInput("has {} input_ids, and {} for {}. Give a list of bounds "
                     "for each token.",
                     length, key,
                     formatCount(static_cast<int64_t>(token), "token"));
    if (mask.width == 0 || !mask.isForm())
      throw badInput("{} has {} for each token. A causal mask has 1 or 2, and "
                     "one with \"causal\": false has 2 or 4.",
                     key, formatCount(mask.width, "bound"));
    mask.bounds = bounds;
    return mask;
  }

  /// The lists are reused, so that most lines allocate nothing.
  std::vector<int32_t> &makeList(std::string_view name) override {
    auto found = lists.find(name);
    if (found == lists.end())
      found = lists.emplace(name, std::vector<int32_t>()).first;
    found->second.clear();
    return found->second;
  }

private:
  static std::string show(dom::element value) {
    return printable(simdjson::minify(value), 40);
  }

  /// Data that went through a CSV file has "False" and "0.5".
  static std::optional<double> parseQuoted(std::string_view text) {
    if (std::string word = lowerCase(text); word == "true" || word == "false")
      return word == "true" ? 1.0 : 0.0;
    return parseReal(text);
  }

  /// simdjson's messages start with the name of their code.
  static std::string_view describe(simdjson::error_code error) {
    std::string_view message = simdjson::error_message(error);
    message.remove_prefix(message.find(' ') + 1);
    return message.substr(0, message.find_first_of(".:"));
  }

  std::optional<dom::element> find(std::string_view key) const {
    dom::element value;
    if ((record[key].get(value) &&
         record.at_key_case_insensitive(key).get(value)) ||
        value.is_null())
      return std::nullopt;
    return value;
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

  int64_t vocabulary, typeCount;
  std::map<std::string, std::vector<int32_t>, std::less<>> lists;
  dom::parser parser;
  dom::object record;
};

} // namespace

RecordRules makeRecordRules(const BatchShape &shape, const LossSettings &loss) {
  RecordRules rules{.vocabulary = shape.vocabulary,
                    .task = &shape.task,
                    .classes = shape.classes,
                    .tokenTypes = shape.tokenTypes,
                    .fields = shape.fields,
                    .settings = shape.settings};
  for (auto &[name, value] : rules.settings)
    value = loss.valueOr(name, value);
  return rules;
}

std::unique_ptr<JsonRecord> makeJsonRecord(const RecordRules &rules) {
  return std::make_unique<SimdJsonRecord>(rules);
}

} // namespace sprun
