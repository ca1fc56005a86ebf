#include "options/OptionValue.h"

#include "support/Error.h"
#include "support/Json.h"
#include "support/Text.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

namespace sprun {
namespace {

constexpr int64_t maxCount = INT32_MAX;
constexpr int64_t maxRanks = 1 << 20;

std::optional<int64_t> parseBytes(std::string_view text) {
  static const std::map<std::string, double> units = {
      {"", 1},         {"b", 1},       {"kb", 1e3},     {"mb", 1e6},
      {"gb", 1e9},     {"tb", 1e12},   {"kib", 0x1p10}, {"mib", 0x1p20},
      {"gib", 0x1p30}, {"tib", 0x1p40}};
  size_t digits = std::min(text.size(), text.find_first_not_of("0123456789."));
  std::optional<double> count = parseReal(text.substr(0, digits));
  auto unit = units.find(lowerCase(trim(text.substr(digits))));
  if (!count || unit == units.end() || *count * unit->second > 0x1p62)
    return std::nullopt;
  return static_cast<int64_t>(*count * unit->second);
}

std::optional<int64_t> parseTokenCount(std::string_view text) {
  std::string word = lowerCase(text);
  int shift = word.ends_with('k') ? 10 : word.ends_with('m') ? 20 : 0;
  std::optional<int64_t> count =
      parseInteger(text.substr(0, text.size() - (shift > 0)));
  if (!count || *count < 0 || *count > INT64_MAX >> shift)
    return std::nullopt;
  return *count << shift;
}

/// A job file gives names as a JSON list, and a command line with commas.
std::string canonicalNames(std::string_view text, std::string_view origin) {
  Json list = Json::parse(text, nullptr, /*allow_exceptions=*/false),
       names = Json::array();
  if (list.is_array())
    for (const Json &name : list)
      names.push_back(name.is_string() ? name : Json(name.dump()));
  else
    for (std::string_view name : split(text, ','))
      names.push_back(trim(name));
  if (std::set<Json> distinct(names.begin(), names.end());
      distinct.size() != names.size() || distinct.contains(""))
    throw badInput("{}: has a name that is empty or repeated", origin);
  return names.dump(-1, ' ', false, Json::error_handler_t::replace);
}

} // namespace

void checkRankCount(int64_t ranks, std::string_view origin) {
  if (ranks > maxRanks)
    throw badInput("{}: has more than {}", origin,
                   formatCount(maxRanks, "rank"));
}

MeshDegrees parseMesh(std::string_view text, std::string_view origin) {
  MeshDegrees mesh;
  std::map<std::string_view, int64_t *> unset = {
      {"dp", &mesh.dp}, {"sp", &mesh.sp}, {"tp", &mesh.tp}};
  for (std::string_view entry : split(text, ',')) {
    std::vector<std::string_view> parts = split(entry, '=');
    auto axis = unset.find(trim(parts[0]));
    std::optional<int64_t> degree = parseInteger(trim(parts.back()));
    if (parts.size() != 2 || axis == unset.end() || !degree || *degree < 1 ||
        *degree > maxRanks)
      throw badInput("{}: cannot use '{}'. A mesh gives each of dp, sp and tp "
                     "at most once, with a degree of at least 1, as in "
                     "dp=2,sp=4.",
                     origin, printable(entry));
    *axis->second = *degree;
    unset.erase(axis);
  }
  checkRankCount(mesh.dp * mesh.sp * mesh.tp, origin);
  return mesh;
}

static std::string canonicalValue(const OptionSpec &spec, std::string_view text,
                                  std::string_view origin) {
  auto expect = [&](bool holds, std::string_view what) {
    if (!holds)
      throw badInput("{}: must be {}, not '{}'", origin, what, printable(text));
  };
  int64_t integer =
      (spec.countsTokens ? parseTokenCount : parseInteger)(text).value_or(-1);
  double real = parseReal(text).value_or(-1);
  switch (spec.kind) {
  case OptionKind::Flag:
    expect(text == "true" || text == "false", "true or false");
    break;
  case OptionKind::Text:
  case OptionKind::Path:
  case OptionKind::Model:
    expect(!text.empty(), "a name");
    break;
  case OptionKind::Choice: {
    std::vector<std::string_view> choices = split(spec.placeholder, '|');
    expect(std::ranges::count(choices, text) != 0,
           fmt::format("{}", fmt::join(choices, " or ")));
    break;
  }
  case OptionKind::Count:
    expect(integer >= 1 && integer <= maxCount,
           fmt::format("a whole number from 1 to {}", formatCount(maxCount)));
    return std::to_string(integer);
  case OptionKind::Natural:
    expect(integer >= 0, "a whole number of at least 0");
    return std::to_string(integer);
  case OptionKind::Real:
    expect(real >= 0, "a number of at least 0");
    return fmt::format("{}", real);
  case OptionKind::Duration:
    real = parseDuration(text).value_or(real);
    expect(real > 0, "a time such as 90s, 30m or 11.5h");
    return fmt::format("{}s", real);
  case OptionKind::Period:
    if (spec.placeholder.find("TIME") == std::string_view::npos)
      expect(integer >= 1 || text == "epoch", "a number of steps, or epoch");
    expect(integer >= 1 || text == "epoch" || parseDuration(text) > 0,
           "a number of steps, a time such as 30m, or epoch");
    break;
  case OptionKind::Fraction:
    expect(real >= 0 && real <= 1, "a number from 0 to 1");
    break;
  case OptionKind::Bytes: {
    int64_t bytes = parseBytes(text).value_or(0);
    expect(bytes > 0, "a size such as 80GiB or 512MB");
    return std::to_string(bytes);
  }
  case OptionKind::Object: {
    Json object =
        text == "null" ? Json::object() : parseJsonObject(text, origin);
    for (Json &value : object)
      value = canonicalNumber(value);
    return object.dump();
  }
  case OptionKind::Names:
    return canonicalNames(text, origin);
  case OptionKind::Mesh: {
    if (text == "auto")
      break;
    return encodeValue(spec, parseMesh(text, origin)).front();
  }
  }
  return std::string(text);
}

bool isDefault(const OptionSpec &spec, std::string_view value) {
  if (spec.fallback.empty())
    return false;
  std::optional<double> number = parseReal(value);
  return number ? number == parseReal(spec.fallback) : value == spec.fallback;
}

Setting makeSetting(const OptionSpec &spec, std::span<const std::string> texts,
                    const std::string &origin) {
  if (texts.empty())
    throw badInput("{}: needs a value", origin);
  Setting setting{canonicalValue(spec, texts.front(), origin), origin};
  for (const std::string &text : texts.subspan(1))
    setting.more.push_back(canonicalValue(spec, text, origin));
  return setting;
}

} // namespace sprun
