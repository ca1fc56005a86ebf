#include "schema/kernels/KernelTable.h"

#include "schema/kernels/AnyKernel.h"

#include <algorithm>

namespace sprun::kernels {
namespace {

template <typename Item>
const Item *findNamed(std::span<const Item> items, std::string_view name) {
  for (const Item &item : items)
    if (item.name == name)
      return &item;
  return nullptr;
}

template <typename Kernel>
Kernel bindArguments(std::span<const NamedOperand> operands,
                     std::span<const NamedScalar> scalars) {
  Kernel kernel{};
  forEachOperand(kernel, [&](const OperandSpec &spec, OperandLayout &field) {
    if (const NamedOperand *given = findNamed(operands, spec.name))
      field = given->layout;
  });
  forEachScalar(kernel, [&](const ScalarSpec &spec, auto &field) {
    if (const NamedScalar *given = findNamed(scalars, spec.name))
      decodeScalar(given->value, field);
  });
  return kernel;
}

template <typename Kernel>
double workInUnits(std::span<const NamedOperand> operands,
                   std::span<const NamedScalar> scalars) {
  auto kernel = bindArguments<Kernel>(operands, scalars);
  if constexpr (requires { kernel.work(); }) {
    return kernel.work();
  } else {
    static_assert(!requires { Kernel::unit; }, "a unit needs a work function");
    double bytes = 0;
    forEachOperand(kernel, [&](const OperandSpec &spec, OperandLayout &field) {
      bytes += spec.effect == Effect::Scratch ? 0 : field.bytes();
    });
    return bytes;
  }
}

template <typename Kernel>
std::string_view findUnmetCondition(std::span<const NamedOperand> operands,
                                    std::span<const NamedScalar> scalars,
                                    Target target) {
  Conditions conditions{target};
  if constexpr (requires { &Kernel::check; })
    bindArguments<Kernel>(operands, scalars).check(conditions);
  return conditions.firstUnmet;
}

template <typename Kernel>
KernelSpec describe(const Kernel &kernel) {
  KernelSpec spec{.name = Kernel::name,
                  .summary = Kernel::summary,
                  .unit = WorkUnit::Bytes,
                  .workInUnits = workInUnits<Kernel>,
                  .findUnmetCondition = findUnmetCondition<Kernel>};
  forEachOperand(kernel, [&](const OperandSpec &operand, const auto &) {
    spec.operands.push_back(operand);
  });
  forEachScalar(kernel, [&](const ScalarSpec &scalar, const auto &) {
    spec.scalars.push_back(scalar);
  });
  if constexpr (requires { Kernel::unit; }) {
    spec.unit = Kernel::unit;
    if constexpr (Kernel::unit == WorkUnit::OperationsPerPair)
      spec.maskOperand = Kernel::maskOperand;
  }
  return spec;
}

} // namespace

const OperandSpec *KernelSpec::findOperand(std::string_view operand) const {
  return findNamed<OperandSpec>(operands, operand);
}

const ScalarSpec *KernelSpec::findScalar(std::string_view scalar) const {
  return findNamed<ScalarSpec>(scalars, scalar);
}

std::span<const KernelSpec> allKernels() {
  static const std::vector<KernelSpec> table = [] {
    std::vector<KernelSpec> specs;
    forEachKernel<OperandLayout>(
        [&](const auto &kernel) { specs.push_back(describe(kernel)); });
    return specs;
  }();
  return table;
}

const KernelSpec *findKernel(std::string_view name) {
  return findNamed(allKernels(), name);
}

double estimateVisiblePairs(const MaskOutline &mask) {
  auto length = static_cast<double>(mask.length);
  auto atMost = [](double tokens, int64_t limit) {
    return limit > 0 ? std::min(tokens, static_cast<double>(limit)) : tokens;
  };
  double document = atMost(length, mask.longestDocument);
  double window = atMost(document, mask.window);
  // A document's first queries have less than a window behind them.
  double keysPerQuery = window - window * window / (2 * document);
  return static_cast<double>(mask.rows) * length * keysPerQuery *
         (mask.isBidirectional ? 2 : 1);
}

} // namespace sprun::kernels
