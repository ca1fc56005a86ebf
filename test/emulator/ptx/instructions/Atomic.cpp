// atom and red.

#include "instructions/Instructions.h"
#include "instructions/Lanewise.h"
#include "instructions/Ordering.h"

#include <atomic>

namespace emulator::ptx {
namespace {

/// The new value, from the old one and the operands.
template <typename T>
using Update = T (*)(T, T, T);

template <typename T>
Update<T> takeUpdate(Form &form) {
  if (form.take("add"))
    return [](T old, T b, T) { return T(old + b); };
  if constexpr (std::is_integral_v<T>) {
    if (form.take("exch"))
      return [](T, T b, T) { return b; };
    if (form.take("min"))
      return [](T old, T b, T) { return std::min(old, b); };
    if (form.take("max"))
      return [](T old, T b, T) { return std::max(old, b); };
    if (form.take("and"))
      return [](T old, T b, T) { return T(old & b); };
    if (form.take("or"))
      return [](T old, T b, T) { return T(old | b); };
    if (form.take("xor"))
      return [](T old, T b, T) { return T(old ^ b); };
    if (form.take("inc"))
      return [](T old, T b, T) { return T(old >= b ? 0 : old + 1); };
    if (form.take("dec"))
      return [](T old, T b, T) { return T(old == 0 || old > b ? b : old - 1); };
  }
  fail("unknown atomic operation");
}

template <typename T>
Action atomic(Form &form) {
  Ordering ordering = Ordering::take(form);
  bool hasPolicy = form.take("L2::cache_hint"), swaps = form.take("cas");
  Update<T> update = [](T old, T b, T c) { return old == b ? c : old; };
  if (!swaps)
    update = takeUpdate<T>(form);
  bool returnsOld = form.opcode == "atom";
  unsigned length = takeVectorLength(form);
  std::vector<Operand> targets;
  if (returnsOld)
    targets = form.outputs(typeOf<T>(), length);
  Address address = form.address(form.takeSpace());
  std::vector<Operand> seconds = form.inputs(typeOf<T>(), length);
  Operand third = swaps ? form.input(typeOf<T>()) : form.constant(0);
  if (hasPolicy)
    form.input(b64);

  return [=](Warp &warp) {
    PerLane<uint64_t> places = warp.addresses(address);
    bool hasChanged = false;
    T old{};
    ordering.before(warp);
    warp.eachActive([&](unsigned lane) {
      auto *cells = reinterpret_cast<T *>(
          warp.locate(address.space, places[lane], length * sizeof(T), lane,
                      Use::StrongWrite));
      for (unsigned index = 0; index < length; ++index) {
        std::atomic_ref cell(cells[index]);
        T b = laneValue<T>(warp.in(seconds[index]), lane);
        T c = laneValue<T>(warp.in(third), lane);
        old = cell.load();
        while (!cell.compare_exchange_weak(old, update(old, b, c)))
          continue;
        hasChanged |= update(old, b, c) != old;
        if (returnsOld)
          setLaneValue(warp.out(targets[index]), lane, old);
      }
    });
    ordering.after(warp);
    if (hasChanged || !returnsOld || !std::is_integral_v<T>)
      warp.grid.note(Progress::Real);
    else
      warp.poll(places[firstLane(warp.active)], uint64_t(old));
  };
}

} // namespace

Action decodeAtomic(Form &form) {
  if (!form.isOneOf({"atom", "red"}))
    return {};
  Type type = form.takeType();
  if (type.kind == Type::Float)
    return type == f32 ? atomic<float>(form) : atomic<double>(form);
  return withInteger(form, type, [&]<typename T>() { return atomic<T>(form); });
}

} // namespace emulator::ptx
