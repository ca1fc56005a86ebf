#include "Interpreter.h"

#include "decode/Decoder.h"
#include "machine/FloatMode.h"
#include "machine/Grid.h"

namespace emulator {
namespace {

class InterpretedKernel : public Kernel {
public:
  explicit InterpretedKernel(ptx::Program program)
      : program(std::move(program)) {}

  const Signature &signature() const override { return program.signature; }

  void run(const Launch &launch, const GlobalMemory &memory) const override {
    uint64_t threads =
        uint64_t{launch.block[0]} * launch.block[1] * launch.block[2];
    if (threads == 0 || threads > signature().maxThreads)
      ptx::fail("kernel {} cannot have {} threads a block", program.name,
                threads);
    ptx::ScopedFloatMode defaultMode({});
    ptx::Grid(program, launch, memory).run();
  }

private:
  ptx::Program program;
};

} // namespace

std::unique_ptr<Kernel> loadKernel(std::string_view ptx,
                                   std::string_view name) {
  return std::make_unique<InterpretedKernel>(ptx::decodeKernel(ptx, name));
}

} // namespace emulator
