// The modifiers that order an access to memory, or only hint at caches.

#ifndef SPCC_TEST_EMULATOR_PTX_INSTRUCTIONS_ORDERING_H
#define SPCC_TEST_EMULATOR_PTX_INSTRUCTIONS_ORDERING_H

#include "decode/Form.h"
#include "machine/Block.h"

namespace emulator::ptx {

struct Ordering {
  bool isStrong = false, acquires = false, releases = false;

  /// Only the order within a block is tracked, and every scope covers that.
  static Ordering take(Form &form) {
    std::string_view name = form.takeOneOf(
        {"weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc"});
    form.takeOneOf({"cta", "cluster", "gpu", "sys"});
    bool isBoth = name == "acq_rel" || name == "sc";
    return {!name.empty() && name != "weak", isBoth || name == "acquire",
            isBoth || name == "release"};
  }

  void before(Warp &warp) const {
    if (releases)
      warp.release(warp.block.published);
  }

  void after(Warp &warp) const {
    if (acquires)
      warp.clock.join(warp.block.published);
  }
};

/// Returns whether the last operand is a cache policy.
inline bool takeCacheHints(Form &form) {
  form.takeOneOf({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  form.takeOneOf({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first",
                  "L1::evict_last", "L1::no_allocate"});
  form.takeOneOf({"L2::64B", "L2::128B", "L2::256B"});
  return form.take("L2::cache_hint");
}

inline unsigned takeVectorLength(Form &form) {
  return form.take("v2") ? 2 : form.take("v4") ? 4 : 1;
}

} // namespace emulator::ptx

#endif // SPCC_TEST_EMULATOR_PTX_INSTRUCTIONS_ORDERING_H
