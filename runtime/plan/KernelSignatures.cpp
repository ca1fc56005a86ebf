#include "plan/KernelSignatures.h"

#include "plan/LaunchArguments.h"
#include "support/Error.h"

#include <cmath>
#include <map>

namespace sprun {
namespace {

using kernels::Effect;
using kernels::KernelSpec;
using kernels::NamedScalar;
using kernels::OperandSpec;
using kernels::Presence;
using kernels::ScalarSpec;
using kernels::ScalarType;

/// Matches one launch's views to their patterns. A letter means what it first
/// matched.
class PatternMatcher {
public:
  bool matches(std::string_view pattern, const View &view) {
    return matchesType(pattern[0], view.dtype) &&
           matchesShape(pattern.substr(2), view);
  }

  bool hasF32Activations() const {
    auto found = types.find('A');
    return found != types.end() && found->second == DType::F32;
  }

private:
  bool matchesType(char letter, DType dtype) {
    if (letter == 'f' || letter == 'i')
      return dtype == (letter == 'f' ? DType::F32 : DType::I32);
    if (letter == 'e')
      return dtype == DType::F8;
    return letter == '*' ||
           ((dtype == DType::F32 || dtype == DType::BF16) &&
            types.try_emplace(letter, dtype).first->second == dtype);
  }

  bool matchesShape(std::string_view dims, const View &view) {
    if (dims == "*")
      return true;
    size_t bar = dims.find('|');
    std::string letters(dims);
    std::erase(letters, '|');
    if (letters.size() != view.shape.size())
      return false;
    for (size_t dim = 0; dim < letters.size(); ++dim) {
      char letter = letters[dim];
      int64_t extent = letter <= '9' ? letter - '0' : view.shape[dim];
      if (extents.try_emplace(letter, extent).first->second != view.shape[dim])
        return false;
    }
    return isDense(view.shape, view.strides, bar == dims.npos ? 0 : bar);
  }

  std::map<char, int64_t> extents;
  std::map<char, DType> types;
};

Error misfit(std::string_view condition) {
  return badInput("has arguments that do not fit together: {}", condition);
}

void checkOperands(const Launch &launch, const KernelSpec &kernel,
                   const TargetTraits &target) {
  PatternMatcher matcher;
  size_t known = 0;
  for (const OperandSpec &operand : kernel.operands) {
    bool isScratch = operand.effect == Effect::Scratch;
    bool isOptional = operand.presence == Presence::Optional;
    const View *view = findView(launch, operand);
    if ((isScratch && target.scratchWords == 0) || (isOptional && !view))
      continue;
    if (!view)
      throw badInput("lacks its argument {}", operand.name);
    if (!matcher.matches(operand.pattern, *view))
      throw badInput("has an argument that is not {}:{}", operand.name,
                     operand.pattern);
    if (isScratch && view->shape[0] < target.scratchWords)
      throw misfit("scratch must have the target's size");
    ++known;
  }
  if (known != launch.reads.size() + launch.writes.size())
    throw badInput("has an argument that the kernel does not take");
  if (matcher.hasF32Activations() && !target.supportsF32)
    throw badInput("must be in bf16 on a GPU");
}

void checkValue(const ScalarSpec &scalar, double value) {
  auto isWholeUpTo = [&](double limit) {
    return std::abs(value) <= limit && value == std::floor(value);
  };
  switch (scalar.type) {
  case ScalarType::Flag:
  case ScalarType::Real:
    return;
  case ScalarType::Integer:
    if (!isWholeUpTo(0x1p53))
      throw misfit(fmt::format("{} must be an integer", scalar.name));
    return;
  case ScalarType::Activation:
    if (!isWholeUpTo(INT32_MAX) ||
        nameOf(static_cast<Activation>(static_cast<int>(value))).empty())
      throw misfit(fmt::format("{} must be an activation function that this "
                               "sprun has, not {}",
                               scalar.name, value));
    return;
  }
}

Error wrongScalars(const KernelSpec &kernel) {
  std::string names;
  for (const ScalarSpec &scalar : kernel.scalars)
    names += fmt::format("{}{}{}", names.empty() ? "" : " ", scalar.name,
                         scalar.presence == Presence::Optional ? "?" : "");
  return badInput("must have just the scalars [{}]", names);
}

std::vector<NamedScalar> checkScalars(const Launch &launch,
                                      const KernelSpec &kernel) {
  std::vector<NamedScalar> known;
  for (const ScalarSpec &scalar : kernel.scalars) {
    if (const auto *given = findNamed(launch.scalars, scalar.name)) {
      checkValue(scalar, given->value);
      known.push_back({scalar.name, given->value});
    } else if (scalar.presence == Presence::Required) {
      throw wrongScalars(kernel);
    }
  }
  if (known.size() != launch.scalars.size())
    throw wrongScalars(kernel);
  return known;
}

} // namespace

void checkLaunch(const Launch &launch, Target target) {
  const KernelSpec *kernel = kernels::findKernel(launch.kernel);
  if (!kernel)
    throw badInput("is no kernel of this sprun's; a newer one may have it");
  checkOperands(launch, *kernel, traitsOf(target));
  std::string_view unmet = kernel->findUnmetCondition(
      listOperands(launch), checkScalars(launch, *kernel), target);
  if (!unmet.empty())
    throw misfit(unmet);
}

} // namespace sprun
