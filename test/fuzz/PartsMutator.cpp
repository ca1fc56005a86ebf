// Changes one of an input's parts. Random bytes would seldom leave JSON valid,
// so most changes to such a part are to its values.

#include "Harness.h"
#include "Mutation.h"
#include "support/Json.h"

namespace sprun::fuzz {
namespace {

void listValues(Json &value, std::vector<Json *> &values) {
  values.push_back(&value);
  if (value.is_structured())
    for (Json &item : value)
      listValues(item, values);
}

/// Removes, repeats or renames an item of a list or an object.
void changeItems(Json &items, Mutation &mutation) {
  auto item = std::next(items.begin(), mutation.below(items.size()));
  Json value = *item;
  std::string key = items.is_object() ? item.key() : "";
  bool removes = mutation.below(2);
  if (removes)
    items.erase(item);
  if (removes && mutation.below(2))
    return;
  if (items.is_array()) {
    items.insert(items.end(), mutation.below(4) ? 1 : 20, value);
  } else {
    Mutation::changeBytes(key);
    items[key] = std::move(value);
  }
}

void changeValue(Json &root, Mutation &mutation) {
  static const Json oddities = Json::parse(
      R"([null, true, false, "", "..", [], [[]], {}, -100, 0.5, 1e-300, 1e30,
          1e300, -1e300, 18446744073709551615])");
  std::vector<Json *> values;
  listValues(root, values);
  Json &value = *mutation.pick(values);
  size_t way = mutation.below(8);
  if (way == 0)
    value = Json(*mutation.pick(values));
  else if (way > 1 && value.is_number_integer())
    value = mutation.vary(value.get<int64_t>());
  else if (way > 1 && value.is_string())
    Mutation::changeBytes(value.get_ref<std::string &>());
  else if (way > 1 && value.is_structured() && !value.empty())
    changeItems(value, mutation);
  else
    value = mutation.pick(oddities);
}

/// Tokens and offsets are made of these.
void changeWord(std::string &text, Mutation &mutation) {
  int32_t word = 0;
  size_t at = mutation.below(text.size() / sizeof word) * sizeof word;
  text.copy(reinterpret_cast<char *>(&word), sizeof word, at);
  word = static_cast<int32_t>(mutation.vary(word));
  text.replace(at, sizeof word, reinterpret_cast<char *>(&word), sizeof word);
}

void changePart(std::string &text, Mutation &mutation) {
  if (mutation.below(5) == 0 || text.size() < sizeof(int32_t))
    return Mutation::changeBytes(text);
  try {
    Json root = parseJson(text, "");
    changeValue(root, mutation);
    text = root.dump(-1, ' ', false, Json::error_handler_t::replace);
  } catch (const Error &) {
    changeWord(text, mutation);
  }
}

} // namespace
} // namespace sprun::fuzz

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t maxSize,
                               unsigned seed) {
  using namespace sprun::fuzz;
  Mutation mutation(seed);
  Parts parts({reinterpret_cast<const char *>(data), size});
  if (parts.texts.empty() || mutation.below(32) == 0)
    return LLVMFuzzerMutate(data, size, maxSize);
  if (mutation.below(16) == 0)
    parts.choice ^= 1 << mutation.below(8);
  else
    changePart(mutation.pick(parts.texts), mutation);
  return Mutation::hand(parts.join(), data, maxSize);
}
