#include "data/MemoryDataset.h"

namespace sprun {

template <typename AnyRecord>
static auto listsOf(AnyRecord &record) {
  return std::array{&record.tokens,  &record.labels,        &record.mask.bounds,
                    &record.answers, &record.answerLengths, &record.tokenTypes,
                    &record.fields};
}

void MemoryDataset::add(const Record &record, int64_t line) {
  int64_t targets = record.labels.empty()
                        ? std::ssize(record.tokens) - 1
                        : countLabels(record.labels.subspan(1));
  Entry entry{std::ssize(values),
              line,
              {},
              static_cast<int32_t>(targets),
              record.mask.width,
              record.mask.isCausal};
  for (size_t index = 0; const auto *list : listsOf(record)) {
    entry.sizes[index++] = static_cast<int32_t>(list->size());
    values.insert(values.end(), list->begin(), list->end());
  }
  entries.push_back(entry);
}

void MemoryDataset::broadcast(World &world) {
  auto share = [&](auto &list) {
    constexpr std::string_view purpose = "the reading of the stream";
    list.resize(broadcastNumber(world, std::ssize(list), purpose));
    broadcastBytes(world, std::as_writable_bytes(std::span(list)), purpose);
  };
  share(entries);
  share(values);
}

Record MemoryDataset::at(int64_t index) const {
  const Entry &entry = entries[index];
  Record record{.targets = entry.targets,
                .mask = {{}, entry.maskWidth, entry.isCausal != 0}};
  const int32_t *next = values.data() + entry.start;
  for (size_t index = 0; auto *list : listsOf(record)) {
    *list = {next, static_cast<size_t>(entry.sizes[index++])};
    next += list->size();
  }
  return record;
}

std::string MemoryDataset::locate(int64_t index) const {
  return fmt::format("{}:{}", name, entries[index].line);
}

} // namespace sprun
