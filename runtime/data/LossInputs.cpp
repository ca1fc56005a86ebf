#include "data/LossInputs.h"

#include <bit>

namespace sprun {

bool LossInputs::fills(const Input &input) {
  return isField(input) || input.role == Role::Setting ||
         input.role == Role::TopK;
}

void LossInputs::add(const Input &input, std::span<int32_t> values,
                     const LossSettings &loss) {
  if (input.role == Role::TopK) {
    defaults.emplace_back(values, static_cast<int32_t>(loss.topK));
  } else if (input.role == Role::Setting) {
    auto value = static_cast<float>(loss.valueOr(keyOf(input), input.fallback));
    defaults.emplace_back(values, std::bit_cast<int32_t>(value));
  } else {
    defaults.emplace_back(values, specs[fields.size()].fallback);
    fields.push_back({values, input.role == Role::TargetField});
  }
}

void LossInputs::clear() {
  for (auto [values, value] : defaults)
    std::ranges::fill(values, value);
}

void LossInputs::place(const TargetSource &source, int64_t target,
                       int64_t position) {
  if (source.fields.empty())
    return;
  for (size_t field = 0; field < fields.size(); ++field) {
    std::span<const int32_t> given = findField(source, field);
    if (given.empty())
      continue;
    auto [values, isList] = fields[field];
    int64_t width = specs[field].width;
    std::span own = values.subspan((isList ? target : position) * width, width);
    std::fill(std::ranges::copy(given, own.begin()).out, own.end(),
              specs[field].padding);
  }
}

void LossInputs::merge(const TargetSource &source, int64_t target,
                       int64_t position, float share) {
  for (size_t field = 0; field < fields.size(); ++field) {
    if (!specs[field].isAveraged)
      continue;
    std::span<const int32_t> given = findField(source, field);
    auto added = std::bit_cast<float>(given.empty() ? specs[field].fallback
                                                    : given.front());
    int32_t &word =
        fields[field].values[fields[field].isList ? target : position];
    auto mean = std::bit_cast<float>(word);
    word = std::bit_cast<int32_t>(mean + share * (added - mean));
  }
}

} // namespace sprun
