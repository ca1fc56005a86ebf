#include "data/JsonLines.h"

#include "support/Text.h"

#include <simdjson.h>

#include <cmath>

namespace sprun {

namespace dom = simdjson::dom;

class JsonLinesReader::Parser {
public:
  explicit Parser(int64_t vocabulary) : vocabulary(vocabulary) {
    constexpr size_t maxNesting = 64;
    if (parser.allocate(1 << 16, maxNesting + 1))
      throw std::bad_alloc();
  }

  /// Fills `tokens` and `labels`. An error has no file or line yet.
  void parse(std::string_view line) {
    dom::element root;
    if (simdjson::error_code error =
            parser.parse(line.data(), line.size()).get(root))
      throw error == simdjson::DEPTH_ERROR
          ? badInput("is nested more than 64 levels deep")
          : badInput("is not valid JSON ({})", describe(error));
    if (root.get(record))
      throw badInput(
          R"(must be one JSON object, as in {{"input_ids": [1, 2]}})");

    if (!readIds("input_ids", tokens))
      throw badInput("has no input_ids. Its keys are: {}", printable(keys()));
    if (tokens.empty())
      throw badInput("input_ids is empty");
    if (readIds("labels", labels) && labels.size() != tokens.size())
      throw badInput("has {} input_ids and {} labels. Give a label for each "
                     "token, unshifted, with -100 to ignore one.",
                     tokens.size(), labels.size());
    refuseMasks();
  }

  std::vector<int32_t> tokens, labels;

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

  bool readIds(std::string_view key, std::vector<int32_t> &ids) const {
    ids.clear();
    std::optional<dom::element> value = find(key);
    if (!value)
      return false;
    dom::array list;
    if (value->get(list))
      throw badInput("{} must be a list of integers, not {}", key,
                     printable(simdjson::minify(*value), 40));
    bool mayIgnore = key == "labels";
    for (dom::element item : list) {
      int64_t id = 0;
      if (item.get(id)) {
        // Tables that went through a data frame have 5.0 for 5.
        double real = 0;
        if (item.get(real) || real != std::floor(real) || std::abs(real) > 1e18)
          throw badInput("{}[{}] must be an integer, not {}", key, ids.size(),
                         printable(simdjson::minify(item), 40));
        id = static_cast<int64_t>(real);
      }
      if ((id < 0 || id >= vocabulary) && (id != ignoredLabel || !mayIgnore))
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
  dom::parser parser;
  dom::object record;
};

std::string suggestTokenizing(const std::string &path,
                              const RecordRules &rules) {
  std::string store = Path(path).replace_extension().string();
  while (store.size() > 1 && store.ends_with('/'))
    store.pop_back();
  store = path == "-" ? path : store + "-tokens";
  return fmt::format(
      "sprun takes token ids. To make them, run\n"
      "  spdata {} --tokenizer {} -o {}\nand give that to --data.",
      shellWord(path), shellWord(rules.model.empty() ? "MODEL" : rules.model),
      shellWord(store));
}

JsonLinesReader::JsonLinesReader(const std::string &path, RecordRules rules)
    : path(path), rules(std::move(rules)), lines(path),
      parser(std::make_unique<Parser>(this->rules.vocabulary)) {}

JsonLinesReader::~JsonLinesReader() = default;

bool JsonLinesReader::readInto(MemoryDataset &dataset) {
  while (std::optional<std::string_view> line = lines.next()) {
    if (trim(*line).empty())
      continue;
    try {
      parser->parse(*line);
    } catch (const Error &error) {
      std::string message = fmt::format("{}:{}: {}", lines.name(),
                                        lines.lineNumber(), error.what());
      bool isRecordOfIds = trim(*line).starts_with(R"({")") &&
                           line->find(R"("input_ids")") != line->npos;
      if (!hasSeenTokens && !isRecordOfIds)
        message += "\n" + suggestTokenizing(path, rules);
      if (!rules.skipsBadRecords)
        throw badInput("{}", message);
      if (skippedCount++ == 0)
        problem = message;
      continue;
    }
    hasSeenTokens = true;
    dataset.add(parser->tokens, parser->labels, lines.lineNumber());
    return true;
  }
  if (!hasSeenTokens)
    throw badInput("{}: has no records{}{}", lines.name(),
                   problem.empty() ? "" : " but bad ones, such as ", problem);
  return false;
}

} // namespace sprun
