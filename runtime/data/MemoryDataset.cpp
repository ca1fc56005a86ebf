#include "data/MemoryDataset.h"

namespace sprun {

void MemoryDataset::add(std::span<const int32_t> tokens,
                        std::span<const int32_t> labels, int64_t line) {
  entries.emplace_back(
      std::ssize(values), std::ssize(tokens), std::ssize(labels),
      labels.empty() ? std::ssize(tokens) - 1 : countTargets(labels), line);
  values.insert(values.end(), tokens.begin(), tokens.end());
  values.insert(values.end(), labels.begin(), labels.end());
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
  std::span<const int32_t> own = std::span(values).subspan(entry.start);
  return {own.first(entry.tokens), own.subspan(entry.tokens, entry.labels),
          entry.targets};
}

std::string MemoryDataset::locate(int64_t index) const {
  return fmt::format("{}:{}", name, entries[index].line);
}

} // namespace sprun
