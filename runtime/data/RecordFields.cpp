#include "data/RecordFields.h"

#include "plan/TrainingContract.h"
#include "support/Error.h"
#include "support/Random.h"

#include <bit>

namespace sprun {
namespace {

/// A field's header. Its values start at the word `Start`, with those of the
/// entry `First`. `Width` is 0 if it is absent, and `Stride` if it is constant.
enum FieldHeader { Start, First, Width, Stride };
constexpr size_t headerWords = 4;

} // namespace

bool isField(const Input &input) {
  return input.role == Role::Field || input.role == Role::TargetField;
}

std::vector<FieldSpec> listFieldSpecs(const Plan &plan) {
  std::vector<FieldSpec> fields;
  for (const Input &input : plan.inputs) {
    if (!isField(input))
      continue;
    const View &view = *input.shard->view;
    bool holdsIds = view.dtype == DType::I32;
    fields.push_back(
        {.key = std::string(keyOf(input)),
         .width = input.role == Role::Field ? view.shape.back() : 1,
         .idLimit = !holdsIds         ? 0
                    : input.limit > 0 ? input.limit
                                      : INT32_MAX,
         .isOptional = input.is_optional,
         .neededBy = input.needed_by,
         .fallback = holdsIds ? -1 : std::bit_cast<int32_t>(input.fallback),
         .padding = holdsIds ? -1 : std::bit_cast<int32_t>(input.padding),
         .isAveraged = keyOf(input) == keys::weights});
  }
  return fields;
}

void FieldEncoder::addConstant(size_t field, int32_t value) {
  addEntries(field, /*first=*/0, /*end=*/1, /*width=*/1, value);
  words[field * headerWords + Stride] = 0;
}

std::span<int32_t> FieldEncoder::addEntries(size_t field, int64_t first,
                                            int64_t end, int64_t width,
                                            int32_t padding) {
  if (words.empty())
    words.resize(fieldCount * headerWords);
  int64_t start = std::ssize(words), size = start + (end - first) * width;
  if (size > INT32_MAX)
    throw badInput("has over 2^31 numbers, with each token's list padded to "
                   "the longest");
  int32_t *header = &words[field * headerWords];
  header[Start] = static_cast<int32_t>(start);
  header[First] = static_cast<int32_t>(first);
  header[Width] = header[Stride] = static_cast<int32_t>(width);
  words.resize(size, padding);
  return std::span(words).subspan(start);
}

std::span<const int32_t> findField(const TargetSource &source, size_t field) {
  if (source.fields.empty())
    return {};
  const int32_t *header = &source.fields[field * headerWords];
  return source.fields.subspan(header[Start] + (source.entry - header[First]) *
                                                   header[Stride],
                               header[Width]);
}

bool canMergeFields(std::span<const FieldSpec> fields, const TargetSource &one,
                    const TargetSource &other) {
  for (size_t field = 0; field < fields.size(); ++field)
    if (!fields[field].isAveraged &&
        !std::ranges::equal(findField(one, field), findField(other, field)))
      return false;
  return true;
}

std::vector<int32_t> makeRandomFields(std::span<const FieldSpec> fields,
                                      int64_t entries, uint64_t seed) {
  constexpr int64_t widest = 4, steps = 1024;
  std::vector<int32_t> words;
  FieldEncoder encoder(words, fields.size());
  for (size_t field = 0; field < fields.size(); ++field) {
    const FieldSpec &spec = fields[field];
    if (spec.isOptional)
      continue;
    Random random = Random(seed).fork(field);
    for (uint64_t index = 0;
         int32_t &word : encoder.addEntries(field, 0, entries,
                                            std::min(spec.width, widest), 0)) {
      uint64_t bits = random.bits(index++);
      // From -2 to 0, which also suits a log-probability.
      word = spec.idLimit > 0
                 ? static_cast<int32_t>(bits % spec.idLimit)
                 : std::bit_cast<int32_t>(static_cast<float>(bits % steps) *
                                          (-2.0F / steps));
    }
  }
  return words;
}

} // namespace sprun
