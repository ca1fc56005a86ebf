// How a kernel is declared. The plan checker, the hazard check, the cost model,
// the backends' arguments, the compiler's launches and docs/kernels.md all come
// from these declarations.
//
// A kernel is an aggregate whose fields are its arguments. It is a template of
// the operands' type, which is a Tensor in a backend and a View in the
// compiler. An operand that converts to false is left out. A kernel has:
//
//   name, summary   its name in a plan, and Markdown for the manual
//   declare         states each argument to a Declarer
//   check           optional: what its operands' patterns cannot express
//   unit, work      optional: its cost, if that is not the bytes of its
//   operands
//
// `check` and `work` are only used with OperandLayout as the operands' type.
//
// Released plans name kernels and arguments, so a kernel may only gain optional
// arguments.

#ifndef SPRUN_SCHEMA_KERNELS_DECLARATION_H
#define SPRUN_SCHEMA_KERNELS_DECLARATION_H

#include "schema/Activation.h"
#include "schema/Target.h"

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <variant>

namespace sprun::kernels {

enum class Effect {
  Read,
  /// Overwritten, whatever it held.
  Write,
  /// Read and then written, as an accumulator is.
  Update,
  /// Temporary memory of one launch, whose size depends on the other operands.
  Workspace,
  /// Temporary memory that all launches share, of the target's `scratchWords`.
  /// On a target that has none, the operand is left out.
  Scratch
};

enum class Presence { Required, Optional };
constexpr Presence optional = Presence::Optional;

struct OperandSpec {
  /// A launch lists such an operand under `writes`, and the rest under `reads`.
  constexpr bool isWritten() const { return effect != Effect::Read; }

  std::string_view name;
  Effect effect;
  /// `type:dimensions`, such as "A:r|hw". The type is f (f32), i (i32), e
  /// (FP8's E4M3), or a capital that stands for f32 or bf16; A is the
  /// activations' type. Each dimension is a letter or a digit. A letter has one
  /// meaning in all operands of a launch. Dimensions before a `|` may have any
  /// stride, and the rest are contiguous. `*` leaves the type or the shape to
  /// the kernel's `check`.
  std::string_view pattern;
  Presence presence = Presence::Required;
  /// A flag among the scalars. When it is set, a Write is an Update.
  std::string_view updateFlag;
};

enum class ScalarType { Flag, Integer, Real, Activation };

/// A plan stores every scalar as a double.
struct ScalarSpec {
  std::string_view name;
  ScalarType type;
  Presence presence = Presence::Required;
};

enum class WorkUnit {
  /// Read from memory and written to it.
  Bytes,
  /// Floating-point operations.
  Operations,
  /// Operations for each query and key that see each other. Such a kernel names
  /// the operand that decides this as its `maskOperand`.
  OperationsPerPair
};

/// An operand without its memory. It does not own its shape and strides.
struct OperandLayout {
  explicit operator bool() const { return elementBytes != 0; }

  double elements() const {
    double count = 1;
    for (int64_t extent : shape)
      count *= static_cast<double>(extent);
    return count;
  }
  double bytes() const {
    return elements() * static_cast<double>(elementBytes);
  }

  std::span<const int64_t> shape;
  int64_t elementBytes = 0;
  /// Only `check` reads these two.
  std::span<const int64_t> strides;
  bool isInteger = false;
};

/// Given to a kernel's `check`, once its operands match their patterns.
struct Conditions {
  void require(bool holds, std::string_view condition) {
    if (!holds && firstUnmet.empty())
      firstUnmet = condition;
  }

  Target target;
  std::string_view firstUnmet;
};

/// A soft cap c takes x to c × tanh(x / c). Within these bounds, c and its
/// reciprocal are far from the limits of f32.
constexpr bool isSoftCap(double cap) { return cap >= 1e-6 && cap <= 1e6; }

inline void checkSoftCap(std::optional<double> cap, Conditions &c) {
  c.require(!cap || isSoftCap(*cap), "soft_cap must be from 1e-6 to 1e6");
}

/// A backend that has no candidate of this number takes its first.
inline void checkAlgorithm(std::optional<int64_t> algorithm, Conditions &c) {
  c.require(algorithm.value_or(0) >= 0, "algorithm must not be negative");
}

constexpr ScalarType typeOf(bool) { return ScalarType::Flag; }
constexpr ScalarType typeOf(int64_t) { return ScalarType::Integer; }
constexpr ScalarType typeOf(double) { return ScalarType::Real; }
constexpr ScalarType typeOf(sprun::Activation) {
  return ScalarType::Activation;
}

/// What a kernel's `declare` talks to. It hands each argument's description and
/// field to one of two callbacks.
template <typename OnOperand, typename OnScalar>
struct Declarer {
  void reads(std::string_view name, auto &field, std::string_view pattern,
             Presence presence = Presence::Required) {
    onOperand(OperandSpec{name, Effect::Read, pattern, presence}, field);
  }
  void writes(std::string_view name, auto &field, std::string_view pattern,
              Presence presence = Presence::Required) {
    onOperand(OperandSpec{name, Effect::Write, pattern, presence}, field);
  }
  void updates(std::string_view name, auto &field, std::string_view pattern,
               Presence presence = Presence::Required) {
    onOperand(OperandSpec{name, Effect::Update, pattern, presence}, field);
  }
  void writesOrUpdates(std::string_view name, auto &field,
                       std::string_view pattern, std::string_view updateFlag) {
    onOperand(OperandSpec{name, Effect::Write, pattern, Presence::Required,
                          updateFlag},
              field);
  }
  void workspace(auto &field, Presence presence = Presence::Required) {
    onOperand(OperandSpec{"workspace", Effect::Workspace, "f:w", presence},
              field);
  }
  void scratch(auto &field) {
    onOperand(OperandSpec{"scratch", Effect::Scratch, "f:z"}, field);
  }

  void scalar(std::string_view name, auto &field) {
    if constexpr (requires { field.has_value(); })
      onScalar(ScalarSpec{name, typeOf(field.value_or(0)), optional}, field);
    else
      onScalar(ScalarSpec{name, typeOf(field)}, field);
  }

  OnOperand onOperand;
  OnScalar onScalar;
};

struct IgnoreArgument {
  void operator()(const auto &, const auto &) const {}
};

/// Calls visit(OperandSpec, field) for each operand, left out or not, in the
/// order of a launch.
template <typename Kernel, typename Visit>
void forEachOperand(Kernel &kernel, Visit visit) {
  Declarer<Visit &, IgnoreArgument> declarer{visit, {}};
  Kernel::declare(kernel, declarer);
}

/// Calls visit(ScalarSpec, field) for each scalar.
template <typename Kernel, typename Visit>
void forEachScalar(Kernel &kernel, Visit visit) {
  Declarer<IgnoreArgument, Visit &> declarer{{}, visit};
  Kernel::declare(kernel, declarer);
}

/// A scalar as a plan stores it, or nothing if it is left out.
template <typename Field>
std::optional<double> encodeScalar(const Field &field) {
  if constexpr (requires { field.has_value(); })
    return field ? encodeScalar(*field) : std::nullopt;
  else
    return static_cast<double>(field);
}

/// The reverse, for a value that the field's type can hold.
template <typename Field>
void decodeScalar(double value, Field &field) {
  if constexpr (requires { field.has_value(); })
    decodeScalar(value, field.emplace());
  else if constexpr (std::is_enum_v<Field>)
    field = static_cast<Field>(static_cast<int>(value));
  else
    field = static_cast<Field>(value);
}

} // namespace sprun::kernels

#endif // SPRUN_SCHEMA_KERNELS_DECLARATION_H
