// The objects that a program holds by opaque pointers.

#ifndef SPCC_TEST_EMULATOR_HOST_GPU_HANDLES_H
#define SPCC_TEST_EMULATOR_HOST_GPU_HANDLES_H

#include "host/gpu/Call.h"

#include <map>

namespace emulator {

/// A handle is never given out twice, so a stale one is always noticed.
template <typename Handle, typename Object, auto Invalid>
class Handles {
public:
  using Table = std::map<Handle, std::shared_ptr<Object>>;

  static Table &all() { return immortal<Table>(); }

  static Handle add(Object object) {
    // CUDA gives small numbers to its default streams.
    static uintptr_t next = 0x1000;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    auto handle = reinterpret_cast<Handle>(next++);
    all()[handle] = std::make_shared<Object>(std::move(object));
    return handle;
  }

  static const std::shared_ptr<Object> &share(Handle handle) {
    auto found = all().find(handle);
    require(found != all().end(), Invalid,
            "the handle {} was never created, or has been destroyed",
            fmt::ptr(handle));
    return found->second;
  }

  static Object &get(Handle handle) { return *share(handle); }

  static void remove(Handle handle) {
    share(handle);
    all().erase(handle);
  }
};

} // namespace emulator

#endif // SPCC_TEST_EMULATOR_HOST_GPU_HANDLES_H
