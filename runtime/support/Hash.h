#ifndef SPRUN_SUPPORT_HASH_H
#define SPRUN_SUPPORT_HASH_H

#include <xxhash.h>

#include <cstdint>
#include <string_view>

namespace sprun {

/// XXH3-64, which is the same in every release and on every machine.
inline uint64_t hashBytes(std::string_view bytes, uint64_t seed = 0) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

} // namespace sprun

#endif // SPRUN_SUPPORT_HASH_H
