#include "plan/StoredTensors.h"

#include "plan/ExpertLayout.h"
#include "support/Error.h"
#include "support/Json.h"
#include "support/Text.h"

namespace sprun {

std::map<std::string, Parts> groupByTensor(const Plan &plan) {
  std::map<std::string, Parts> tensors;
  for (const Parameter &parameter : plan.parameters)
    tensors[parameter.name].push_back(&parameter);
  return tensors;
}

std::map<std::string, Adapter> findAdapters(const Plan &plan) {
  std::map<std::string, Adapter> adapters;
  for (const auto &[name, parts] : groupByTensor(plan))
    if (const std::string &target = parts.front()->adapts; !target.empty())
      (name.ends_with(".lora_A.weight") ? adapters[target].down
                                        : adapters[target].up) = parts;
  return adapters;
}

static bool fillTensor(const Parts &parts) {
  auto describe = [](const Parameter *part) {
    return std::tie(part->checkpoint_shape, part->is_transposed,
                    part->is_frozen, part->adapts);
  };
  std::map<int64_t, int64_t> sizes;
  for (const Parameter *part : parts)
    if (describe(part) != describe(parts.front()) ||
        !sizes
             .emplace(part->checkpoint_start,
                      elementCount(part->master->global_shape))
             .second)
      return false;
  int64_t end = 0;
  for (auto [start, size] : sizes)
    if (std::exchange(end, start + size) != start)
      return false;
  return end == elementCount(parts.front()->checkpoint_shape);
}

static bool fits(const Adapter &adapter, const Parameter &weight) {
  if (adapter.down.empty() || adapter.up.empty() ||
      adapter.down.front()->is_frozen || adapter.up.front()->is_frozen)
    return false;
  const Shape &a = adapter.down.front()->checkpoint_shape;
  const Shape &b = adapter.up.front()->checkpoint_shape;
  if (!weight.is_frozen || a.size() != 2 || b.size() != 2 || a[0] != b[1])
    return false;
  if (!weight.experts)
    return weight.checkpoint_shape ==
           (weight.is_transposed ? Shape{a[1], b[0]} : Shape{b[0], a[1]});
  ExpertLayout layout(weight);
  return !layout.isBias && a[0] % layout.experts == 0 &&
         a[1] == layout.columns && b[0] == layout.parts * layout.rows;
}

void checkStoredTensors(const Plan &plan) {
  std::map<std::string, Parts> tensors = groupByTensor(plan);
  for (const auto &[name, parts] : tensors) {
    // Otherwise this would show only when the trained model is written.
    if (!isUtf8(name) || name == "__metadata__")
      throw badInput("its tensor {} has a name that safetensors cannot hold",
                     printable(name));
    if (!fillTensor(parts))
      throw badInput("the parts of its tensor {} do not fill it",
                     printable(name));
    for (const Parameter *part : parts)
      if (part->experts && !hasSoundExperts(*part))
        throw badInput("the layout of its experts {} does not fit them",
                       printable(name));
  }
  for (const auto &[name, adapter] : findAdapters(plan))
    if (!tensors.contains(name) || !fits(adapter, *tensors[name].front()))
      throw badInput("its adapter of {} does not fit that tensor",
                     printable(name));
}

} // namespace sprun
