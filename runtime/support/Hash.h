#ifndef SPRUN_SUPPORT_HASH_H
#define SPRUN_SUPPORT_HASH_H

#include <fmt/format.h>
#include <xxhash.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace sprun {

/// XXH3-64, which is the same in every release and on every machine.
inline uint64_t hashBytes(std::string_view bytes, uint64_t seed = 0) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

inline std::string formatHash(uint64_t hash) {
  return fmt::format("{:016x}", hash);
}

/// `hashBytes` of all that is added, joined.
class Hasher {
public:
  Hasher() { XXH3_64bits_reset(state.get()); }

  void add(std::string_view text) { add(std::span(text)); }
  template <typename Element>
  void add(std::span<const Element> values) {
    XXH3_64bits_update(state.get(), values.data(), values.size_bytes());
  }
  uint64_t finish() const { return XXH3_64bits_digest(state.get()); }

private:
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state{
      XXH3_createState(), XXH3_freeState};
};

} // namespace sprun

#endif // SPRUN_SUPPORT_HASH_H
