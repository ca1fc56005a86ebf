#include "spcc/Dialect/Plan/Transforms/Liveness.h"
#include "spcc/Target/Report.h"

#include "llvm/ADT/StringExtras.h"

#include <numeric>

using namespace mlir;

namespace spcc {
namespace {

std::string nameWithoutLayer(Location loc) {
  auto name = loc->findInstanceOf<NameLoc>();
  auto line = loc->findInstanceOf<FileLineColLoc>();
  if (!name)
    return line ? "line " + std::to_string(line.getLine()) : "";
  return withoutLayerNumber(name.getName());
}

std::vector<MemoryUse::Tensors> findLargest(ArrayRef<plan::BufferOp> live) {
  constexpr size_t listed = 6;
  std::map<std::tuple<std::string, plan::BufferKind, int64_t>, int64_t> counts;
  for (plan::BufferOp buffer : live)
    ++counts[{nameWithoutLayer(buffer.getLoc()), buffer.getKind(),
              buffer.getBytes()}];
  std::vector<MemoryUse::Tensors> groups;
  groups.reserve(counts.size());
  for (const auto &[key, count] : counts)
    groups.push_back(
        {std::get<0>(key), std::get<1>(key), count, std::get<2>(key)});
  std::ranges::stable_sort(groups, std::greater(), [](const auto &group) {
    return group.count * group.bytes;
  });
  groups.resize(std::min(groups.size(), listed));
  return groups;
}

void count(BytesByKind &live, plan::BufferOp buffer, int sign) {
  live[llvm::to_underlying(buffer.getKind())] +=
      sign * buffer.getBytesAttr().getInt();
}

int64_t sum(const BytesByKind &bytes) {
  return std::reduce(bytes.begin(), bytes.end());
}

} // namespace

std::string withoutLayerNumber(StringRef name) {
  if (name.starts_with("bucket/nf4/"))
    return "quantised weights";
  if (name.starts_with("bucket/"))
    return "ZeRO's buckets";
  SmallVector<StringRef> parts(llvm::split(name, '.'));
  for (StringRef &part : parts)
    if (!part.empty() && llvm::all_of(part, llvm::isDigit))
      part = "*";
  return llvm::join(parts, ".");
}

MemoryUse::MemoryUse(ModuleOp module) {
  auto atPeak =
      llvm::filter_to_vector(module.getOps<plan::BufferOp>(),
                             [](plan::BufferOp op) { return !op.getOnHost(); });
  BytesByKind live{};
  for (plan::BufferOp buffer : atPeak)
    count(live, buffer, 1);
  peak = live;

  SmallVector<plan::LifeEvent> beforePeak;
  for (auto program : module.getOps<plan::ProgramOp>()) {
    SmallVector<plan::LifeEvent> events = plan::getLifeEvents(program);
    std::vector<BytesByKind> &samples = history[program.getName().str()];
    size_t next = 0, peakEnd = 0;
    for (auto [position, op] : llvm::enumerate(*program.getBody())) {
      auto now = static_cast<int64_t>(position);
      for (; next < events.size() &&
             events[next].position < now + events[next].isBirth;
           ++next)
        count(live, events[next].buffer, events[next].isBirth ? 1 : -1);
      if (sum(live) > sum(peak)) {
        peak = live;
        peakEnd = next;
      }
      if (!isa<plan::BufferOp, plan::ViewOp, plan::OutputOp>(op))
        samples.push_back(live);
    }
    for (plan::LifeEvent &event : llvm::drop_begin(events, next))
      count(live, event.buffer, -1);
    if (peakEnd > 0)
      beforePeak.assign(events.begin(), events.begin() + peakEnd);
  }

  DenseSet<Operation *> dead;
  for (plan::LifeEvent &event : llvm::reverse(beforePeak))
    if (dead.insert(event.buffer).second && event.isBirth)
      atPeak.push_back(event.buffer);
  largest = findLargest(atPeak);
}

} // namespace spcc
