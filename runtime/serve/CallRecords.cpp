#include "serve/CallRecords.h"

#include "data/JsonLines.h"
#include "support/LineReader.h"
#include "support/Text.h"

namespace sprun {
namespace {

struct CallDataset final : Dataset {
  int64_t size() const override { return held.size(); }
  Record at(int64_t index) const override { return held.at(index); }
  std::string locate(int64_t index) const override {
    return fmt::format("records[{}]", index);
  }

  MemoryDataset held{"records"};
};

class CallWindow final : public WindowSource {
public:
  CallWindow(std::shared_ptr<const Dataset> records, const PackingRules &rules,
             uint64_t seed)
      : WindowSource(rules, seed), records(std::move(records)) {}

  Window read(int64_t epoch, int64_t first) override {
    Packer packer(rules);
    for (int64_t index = first; index < records->size(); ++index)
      packer.add(*records, index, index);
    Window window = finish(packer, epoch, first);
    window.owner = records;
    return window;
  }
  std::optional<DataCounts> counts() const override { return std::nullopt; }

private:
  std::shared_ptr<const Dataset> records;
};

void parseLines(std::string_view text, const RecordRules &rules,
                CallDataset &dataset) {
  std::unique_ptr<JsonRecord> parser = makeJsonRecord(rules);
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    try {
      if (line.size() > LineReader::maxLineBytes)
        throw badInput("is longer than {}, which is the limit",
                       formatBytes(LineReader::maxLineBytes));
      parser->parse(line);
      dataset.held.add(parseRecord(*parser, rules), dataset.size());
    } catch (const Error &error) {
      throw badInput("{}: {}", dataset.locate(dataset.size()), error.what());
    }
  }
}

} // namespace

std::shared_ptr<const Dataset>
readCallRecords(World &world, std::string_view text, const RecordRules &rules) {
  auto dataset = std::make_shared<CallDataset>();
  together(world, "the reading of a call's records", [&] {
    if (world.isRoot())
      parseLines(text, rules, *dataset);
  });
  dataset->held.broadcast(world);
  return dataset;
}

PackedCall packCall(World &world, std::shared_ptr<const Dataset> records,
                    const PackingRules &rules, uint64_t seed) {
  PackedCall packed;
  together(world, "the packing of a call's records", [&] {
    CallWindow source(std::move(records), rules, seed);
    Loader loader(source);
    packed = {loader.next(INT64_MAX), loader.counts()};
  });
  return packed;
}

} // namespace sprun
