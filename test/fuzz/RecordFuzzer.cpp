// The parts are the lines of a JSON Lines file.

#include "Harness.h"

#include <fmt/ranges.h>

namespace sprun::fuzz {

void testInput(std::string_view input) {
  Parts parts(input);
  putFile("input.jsonl", fmt::to_string(fmt::join(parts.texts, "\n")));
  feedKernels(parts.choice, "input.jsonl");
}

} // namespace sprun::fuzz
