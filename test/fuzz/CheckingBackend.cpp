// The arena is one allocation, so a wild offset could land in other memory that
// ASan thinks is in order. This backend compares the addresses itself.

#include "Harness.h"

namespace sprun::fuzz {
namespace {

class CheckingBackend final : public Backend {
public:
  std::byte *allocate(int64_t bytes) override {
    return allocations.emplace_back(bytes).data();
  }
  std::byte *allocateOnHost(int64_t bytes) override { return allocate(bytes); }

  void loadCode(const Plan &) override {}
  Task prepare(const KernelCall &call, Stream) override {
    auto checkGiven = [&](const kernels::OperandSpec &, const Tensor &tensor) {
      if (tensor)
        check(tensor);
    };
    std::visit(
        [&](const auto &kernel) {
          kernels::forEachOperand(kernel, checkGiven);
        },
        call);
    return [] {};
  }
  Task prepare(CollectiveCall call, Stream) override {
    check(call.send);
    check(call.receive);
    return [] {};
  }
  Task prepare(TransferCall call, Stream) override {
    check(call.to, call.bytes);
    check(call.from, call.bytes);
    return [] {};
  }

  void upload(std::byte *to, std::span<const std::byte> from, Stream) override {
    check(to, std::ssize(from));
    std::ranges::copy(from, to);
  }
  void download(std::span<std::byte> to, const std::byte *from,
                Stream) override {
    check(from, std::ssize(to));
    std::copy_n(from, to.size(), to.data());
  }

  void record(uint32_t, Stream) override {}
  void wait(uint32_t, Stream) override {}
  void synchronize() override {}
  void stamp(Stream) override {}
  std::vector<double> takeStamps() override { return {}; }
  std::string describe() const override { return "no device"; }

private:
  void check(const std::byte *start, int64_t bytes) const {
    auto holds = [&](std::span<const std::byte> memory) {
      return start >= memory.data() && bytes >= 0 &&
             bytes <= memory.data() + memory.size() - start;
    };
    expect(std::ranges::any_of(allocations, holds),
           "a backend is given only its own memory");
  }

  void check(const Tensor &tensor) const {
    int64_t elements = 1;
    for (size_t dim = 0; dim < tensor.shape.size(); ++dim)
      elements += (tensor.shape[dim] - 1) * tensor.strides[dim];
    check(tensor.data, elements * sizeOf(tensor.dtype));
  }

  std::vector<std::vector<std::byte>> allocations;
};

} // namespace

Executor makeCheckingExecutor(const Plan &plan, int rank) {
  return {plan, std::make_unique<CheckingBackend>(), rank};
}

} // namespace sprun::fuzz
