#include "cli/MaskPicture.h"

#include "support/Text.h"

#include <fmt/format.h>

#include <array>

namespace sprun {

constexpr std::string_view shadeNames[] = {
    "skipped", "masked in a partial tile", "seen in a partial tile", "full"};

MaskPicture::MaskPicture(std::vector<int32_t> all, int64_t tile)
    : planes(std::move(all)), length(std::ssize(planes) / maskPlanes),
      tile(tile) {
  for (int64_t left = 0; left < length; left += tile)
    bounds.push_back(TileBounds::find(planes.data(), length, left,
                                      std::min(left + tile, length)));
}

Visibility MaskPicture::classify(int64_t queryTile, int64_t keyTile) const {
  int64_t top = queryTile * tile, left = keyTile * tile;
  return bounds[keyTile].classify(top, std::min(top + tile, length), left,
                                  std::min(left + tile, length));
}

MaskPicture::Shade MaskPicture::shadeAt(int64_t down, int64_t across,
                                        int64_t cells) const {
  int64_t query = (2 * down + 1) * length / (2 * cells);
  int64_t key = (2 * across + 1) * length / (2 * cells);
  if (Visibility seen = classify(query / tile, key / tile);
      seen != Visibility::Some)
    return seen == Visibility::All ? Full : Skipped;
  bool isSeen =
      TileBounds::find(planes.data(), length, key, key + 1)
          .classify(query, query + 1, key, key + 1) == Visibility::All;
  return isSeen ? SeenInPartial : HiddenInPartial;
}

std::string MaskPicture::describeTiles() const {
  std::array<int64_t, 3> counts{};
  for (int64_t keys = 0; keys < std::ssize(bounds); ++keys)
    for (int64_t queries = 0; queries < std::ssize(bounds); ++queries)
      ++counts[static_cast<size_t>(classify(queries, keys))];
  return fmt::format("tiles of {}: {} skipped, {} partial, {} full", tile,
                     formatCount(counts[0]), formatCount(counts[1]),
                     formatCount(counts[2]));
}

std::string MaskPicture::asText() const {
  // Two characters make a square.
  constexpr std::string_view glyphs[] = {"  ", "··", "▒▒", "██"};
  int64_t cells = std::min<int64_t>(length, 38);
  std::string edge;
  for (int64_t across = 0; across < cells; ++across)
    edge += "──";
  std::string text = "queries go down and keys across\n┌" + edge + "┐\n";
  for (int64_t down = 0; down < cells; ++down) {
    text += "│";
    for (int64_t across = 0; across < cells; ++across)
      text += glyphs[shadeAt(down, across, cells)];
    text += "│\n";
  }
  text += "└" + edge + "┘\n";
  for (Shade shade : {Full, SeenInPartial, HiddenInPartial})
    text += fmt::format("{} {}{}", glyphs[shade], shadeNames[shade],
                        shade == HiddenInPartial ? "\n" : "   ");
  return text + describeTiles() + "\n";
}

std::string MaskPicture::asSvg() const {
  constexpr std::string_view colours[] = {"#f4f4f4", "#fbe3bd", "#e08a00",
                                          "#1f5fa8"};
  constexpr int64_t side = 512;
  int64_t cells = std::min(length, side);
  std::string svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="560" height="620" )"
      R"(viewBox="-24 -32 560 620" font-family="sans-serif" font-size="13">)"
      R"(<rect x="-24" y="-32" width="560" height="620" fill="white"/>)"
      R"(<text y="-12">{} tokens; queries go down and keys across</text>)"
      R"(<svg width="{}" height="{}" viewBox="0 0 {} {}" shape-rendering="crispEdges">)"
      "\n",
      formatCount(length), side, side, cells, cells);
  for (int64_t down = 0; down < cells; ++down) {
    for (int64_t start = 0, end = 0; start < cells; start = end) {
      Shade shade = shadeAt(down, start, cells);
      while (end < cells && shadeAt(down, end, cells) == shade)
        ++end;
      svg +=
          fmt::format(R"(<rect x="{}" y="{}" width="{}" height="1" fill="{}"/>)"
                      "\n",
                      start, down, end - start, colours[shade]);
    }
  }
  svg += "</svg>\n";
  // Closer lines would hide the picture.
  for (int64_t edge = tile; std::ssize(bounds) <= 64 && edge < length;
       edge += tile)
    svg += fmt::format(
        R"(<path d="M{0:.1f} 0v{1}M0 {0:.1f}h{1}" stroke="white" stroke-width="0.7"/>)"
        "\n",
        static_cast<double>(edge * side) / static_cast<double>(length), side);
  constexpr int64_t legendAt[] = {440, 230, 60, 0};
  for (Shade shade : {Full, SeenInPartial, HiddenInPartial, Skipped})
    svg += fmt::format(
        R"(<rect x="{}" y="526" width="14" height="14" fill="{}" stroke="#888"/>)"
        R"(<text x="{}" y="538">{}</text>)"
        "\n",
        legendAt[shade], colours[shade], legendAt[shade] + 19,
        shadeNames[shade]);
  return svg + fmt::format(R"(<text y="566">{}</text></svg>)"
                           "\n",
                           describeTiles());
}

} // namespace sprun
