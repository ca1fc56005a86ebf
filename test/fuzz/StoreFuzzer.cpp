// The parts are a store's manifest, its shard's header and data, and its
// tokenizer's two files.

#include "Harness.h"

namespace sprun::fuzz {

void testInput(std::string_view input) {
  Parts parts(input);
  putFile("store/manifest.json", parts[0]);
  putFile("store/shard-00000.safetensors", joinSafetensors(parts[1], parts[2]));
  putFile("store/tokenizer/tokenizer.json", parts[3]);
  putFile("store/tokenizer/tokenizer_config.json", parts[4]);
  feedKernels(parts.choice, "store");
}

} // namespace sprun::fuzz
