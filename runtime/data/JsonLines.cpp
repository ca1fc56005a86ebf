#include "data/JsonLines.h"

#include "support/Error.h"
#include "support/Files.h"
#include "support/Text.h"

#include <simdjson.h>

#include <algorithm>
#include <cmath>

namespace sprun {
namespace {

namespace dom = simdjson::dom;

class LineParser {
public:
  explicit LineParser(int64_t vocabulary) : vocabulary(vocabulary) {}

  /// The record lasts until the next call. An error has no file or line yet.
  Record parse(std::string_view line, int64_t number) {
    dom::element root;
    if (simdjson::error_code error =
            parser.parse(line.data(), line.size()).get(root))
      throw badInput("is not valid JSON ({}): {}\nJSON Lines has one whole "
                     "object on each line.",
                     describe(error), printable(line, 60));
    if (root.get(record))
      throw badInput("must be one JSON object, such as {{\"input_ids\": [1, 2, "
                     "3]}}, with each record on a line of its own");

    if (!readIds("input_ids", tokens))
      throw badInput("has no input_ids. Its keys are: {}. Turn text into token "
                     "ids with the model's tokenizer first.",
                     printable(keys()));
    if (tokens.empty())
      throw badInput("input_ids is empty");
    if (readIds("labels", labels) && labels.size() != tokens.size())
      throw badInput("has {} input_ids and {} labels. Give a label for each "
                     "token, unshifted, with -100 to ignore one.",
                     tokens.size(), labels.size());
    refuseMasks();
    return {tokens, labels, number};
  }

private:
  /// simdjson's messages start with the name of their code.
  static std::string_view describe(simdjson::error_code error) {
    std::string_view message = simdjson::error_message(error);
    message.remove_prefix(message.find(' ') + 1);
    return message.substr(0, message.find_first_of(".:"));
  }

  /// A null counts as absent.
  std::optional<dom::element> find(std::string_view key) const {
    dom::element value;
    if (record[key].get(value) || value.is_null())
      return std::nullopt;
    return value;
  }

  std::string keys() const {
    std::string text;
    for (dom::key_value_pair field : record)
      text += fmt::format("{}{}", text.empty() ? "" : ", ", field.key);
    return text;
  }

  bool readIds(std::string_view key, std::vector<int32_t> &ids) const {
    ids.clear();
    std::optional<dom::element> value = find(key);
    if (!value)
      return false;
    dom::array list;
    if (value->get(list))
      throw badInput("{} must be a list of integers, not {}", key,
                     printable(simdjson::minify(*value), 40));
    for (dom::element item : list) {
      // Tables that went through a data frame have 5.0 for 5.
      double id = 0;
      if (item.get(id) || id != std::floor(id))
        throw badInput("{}[{}] must be an integer, not {}", key, ids.size(),
                       printable(simdjson::minify(item), 40));
      if ((id < 0 && (id != ignoredLabel || key != "labels")) ||
          id >= static_cast<double>(vocabulary))
        throw badInput("{}[{}] is {}, outside the model's vocabulary of {} "
                       "(0 to {}). Was it made with this model's tokenizer?",
                       key, ids.size(), id, vocabulary, vocabulary - 1);
      ids.push_back(static_cast<int32_t>(id));
    }
    return true;
  }

  /// Training on through any of these would be silently wrong.
  void refuseMasks() const {
    std::optional<dom::element> causal = find("causal");
    bool isCausal = true;
    if (find("startend_row_indices") ||
        (causal && (causal->get(isCausal) || !isCausal)))
      throw badInput("brings its own mask (causal, startend_row_indices), "
                     "which is not supported");
    dom::array mask;
    if (record["attention_mask"].get(mask))
      return;
    for (dom::element item : mask)
      if (double value = 1; !item.get(value) && value == 0)
        throw badInput("attention_mask marks padding. Leave the padding out: "
                       "records are packed into rows.");
  }

  int64_t vocabulary;
  dom::parser parser;
  dom::object record;
  std::vector<int32_t> tokens, labels;
};

} // namespace

Dataset parseJsonLines(std::string_view text, const std::string &name,
                       int64_t vocabulary) {
  if (text.starts_with("\x1F\x8B") || text.starts_with("\x28\xB5\x2F\xFD") ||
      text.starts_with("PAR1"))
    throw badInput("{}: is compressed or Parquet. Convert it to JSON Lines.",
                   name);
  text = asUtf8Text(text, name);
  Dataset dataset(name);
  LineParser parser(vocabulary);
  for (int64_t number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    line = trim(line);
    try {
      if (!line.empty())
        dataset.add(parser.parse(line, number));
    } catch (const Error &error) {
      throw badInput("{}:{}: {}", name, number, error.what());
    }
  }
  if (dataset.size() == 0)
    throw badInput("{}: has no records", name);
  return dataset;
}

} // namespace sprun
