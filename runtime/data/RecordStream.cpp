#include "data/RecordStream.h"

namespace sprun {

constexpr std::string_view purpose = "the reading of the stream";

RecordStream::RecordStream(std::string path, RecordRules recordRules,
                           const PackingRules &rules,
                           std::optional<uint64_t> seed, World &world)
    : WindowSource(rules, seed), path(std::move(path)),
      recordRules(std::move(recordRules)), world(world),
      isPipe(broadcastNumber(world, sprun::isPipe(this->path), purpose) != 0) {
  readNextWindow();
}

void RecordStream::readNextWindow() {
  heldFirst = held ? heldFirst + held->size() : 0;
  held = std::make_shared<MemoryDataset>(displayName(path));
  together(world, purpose, [&] {
    if (!world.isRoot() || hasEnded)
      return;
    if (!lines)
      lines = std::make_unique<JsonLinesReader>(path, recordRules);
    for (DataCounts counts; !hasEnded && !Packer::isFull(rules, counts);)
      if (lines->readInto(*held))
        Packer::count(rules, *held, held->size() - 1, counts);
      else
        hasEnded = true;
  });
  hasEnded = broadcastNumber(world, hasEnded, purpose) != 0;
  held->broadcast(world);
}

std::shared_ptr<const Dataset> RecordStream::takeIfShort() const {
  return heldFirst == 0 && hasEnded ? held : nullptr;
}

Window RecordStream::read(int64_t epoch, int64_t first) {
  if (first < heldFirst) {
    lines.reset();
    held.reset();
    hasEnded = false;
    readNextWindow();
  }
  while (heldFirst < first && held->size() > 0)
    readNextWindow();

  auto recordAt = order(held->size(), epoch, first);
  Packer packer(rules);
  for (int64_t place = 0; place < held->size(); ++place)
    packer.add(*held, recordAt(place), first + place);
  Window window = finish(packer, epoch, first);
  window.owner = held;
  return window;
}

} // namespace sprun
