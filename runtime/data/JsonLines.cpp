#include "data/JsonLines.h"

#include "data/FieldReader.h"
#include "data/ForeignKeys.h"
#include "support/Text.h"

namespace sprun {

std::string suggestTokenizing(const std::string &path,
                              const RecordRules &rules) {
  if (rules.task->traits.needsFields)
    return "sprun takes token ids, in the records that docs/rl.md describes.";
  std::string store = Path(path).replace_extension().string();
  while (store.size() > 1 && store.ends_with('/'))
    store.pop_back();
  store = path == "-" ? path : store + "-tokens";
  return fmt::format(
      "sprun takes token ids. To make them, run\n"
      "  spdata {} --tokenizer {}{} -o {}\nand give that to --data.",
      shellWord(path), shellWord(rules.model.empty() ? "MODEL" : rules.model),
      rules.task == &defaultTask()
          ? ""
          : fmt::format(" --task {}", rules.task->traits.name),
      shellWord(store));
}

Record parseRecord(JsonRecord &line, const RecordRules &rules) {
  Record record = rules.task->parse(line, rules);
  record.fields = readFields(line, record, rules);
  checkForeignKeys(line, record, rules);
  return record;
}

JsonLinesReader::JsonLinesReader(const std::string &path, RecordRules rules)
    : path(path), rules(std::move(rules)), lines(path),
      record(makeJsonRecord(this->rules)) {}

bool JsonLinesReader::readInto(MemoryDataset &dataset) {
  while (std::optional<std::string_view> line = lines.next()) {
    if (trim(*line).empty())
      continue;
    try {
      record->parse(*line);
      dataset.add(parseRecord(*record, rules), lines.lineNumber());
      if (rules.keepsLines)
        dataset.keepLine(*line);
    } catch (const Error &error) {
      std::string message = fmt::format("{}:{}: {}", lines.name(),
                                        lines.lineNumber(), error.what());
      bool isRecordOfIds = trim(*line).starts_with(R"({")") &&
                           line->find(R"(_ids")") != line->npos;
      if (!hasSeenTokens && !isRecordOfIds)
        message += "\n" + suggestTokenizing(path, rules);
      if (!rules.skipsBadRecords)
        throw badInput("{}", message);
      if (skippedCount++ == 0)
        problem = message;
      continue;
    }
    hasSeenTokens = true;
    return true;
  }
  if (!hasSeenTokens)
    throw badInput("{}: has no records{}{}", lines.name(),
                   problem.empty() ? "" : " but bad ones, such as ", problem);
  return false;
}

} // namespace sprun
