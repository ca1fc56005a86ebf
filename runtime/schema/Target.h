// The devices that a plan can be for.

#ifndef SPRUN_SCHEMA_TARGET_H
#define SPRUN_SCHEMA_TARGET_H

#include <optional>
#include <string_view>

namespace sprun {

enum class Target { Cpu, Sm80, Sm90 };

constexpr std::string_view nameOf(Target target) {
  constexpr std::string_view names[] = {"cpu", "sm_80", "sm_90"};
  return names[static_cast<size_t>(target)];
}

constexpr std::optional<Target> findTarget(std::string_view name) {
  for (Target target : {Target::Cpu, Target::Sm80, Target::Sm90})
    if (nameOf(target) == name)
      return target;
  return std::nullopt;
}

constexpr bool isGpu(Target target) { return target != Target::Cpu; }

} // namespace sprun

#endif // SPRUN_SCHEMA_TARGET_H
