#include "engine/Workbench.h"

#include "exec/ResolveLaunch.h"
#include "plan/BufferUses.h"
#include "plan/Candidates.h"
#include "support/BFloat16.h"
#include "support/Fp8.h"
#include "support/Random.h"

namespace sprun {
namespace {

/// A GPU's clock depends on the bits that it multiplies, so zeros will not do.
/// The deviation keeps gates and attention's scores at their usual sizes.
template <typename Round>
auto drawPattern(Round round) {
  std::vector<decltype(round(0.0F))> values(1 << 17);
  for (size_t index = 0; index < values.size(); ++index)
    values[index] = round(Random(0).normal(index) / 4);
  return values;
}

/// What an operand of that type is filled with, over and over.
std::span<const std::byte> getPattern(DType dtype) {
  // Two of these are also an f32 of about the second one's value.
  static const auto halves = drawPattern([](float x) { return BFloat16(x); });
  static const auto codes =
      drawPattern([](float x) { return Fp8E4M3::nearest(256 * x); });
  static const auto zeros = std::vector<int32_t>(1 << 16);
  return dtype == DType::I32  ? std::as_bytes(std::span(zeros))
         : dtype == DType::F8 ? std::as_bytes(std::span(codes))
                              : std::as_bytes(std::span(halves));
}

} // namespace

Specimen::Specimen(Launch given, Target target) : launch(std::move(given)) {
  for (Argument &argument : launch.writes)
    if (argument.name == "workspace")
      for (int64_t algorithm = 0; algorithm < mostAlgorithms; ++algorithm)
        argument.view->shape[0] = std::max(
            argument.view->shape[0], sizeWorkspace(launch, algorithm, target));

  std::map<uint32_t, std::pair<int64_t, int64_t>> extents;
  auto addViews = [&](const Launch &own) {
    for (const auto *arguments : {&own.reads, &own.writes})
      for (const Argument &argument : *arguments) {
        const View &view = *argument.view;
        auto &[first, end] =
            extents.try_emplace(view.buffer, INT64_MAX, 0).first->second;
        first = std::min(first, view.offset);
        end = std::max(end, view.offset + spanBytes(view));
      }
  };
  addViews(launch);
  if (isFusedKernel(launch.kernel)) {
    unfused = unfuse(launch, target);
    addViews(unfused->gemm);
  }
  // Each view keeps its alignment, on which a kernel's choices depend.
  for (auto [buffer, extent] : extents) {
    int64_t first = extent.first / alignment * alignment;
    moves[buffer] = bytes - first;
    bytes += (extent.second - first + alignment - 1) / alignment * alignment;
  }
}

Workbench::Workbench(const BackendOptions &options, int64_t bytes)
    : backend(loadBackend(options)), capacity(bytes) {
  if (std::optional<DeviceMemory> own = backend->measureMemory())
    capacity = std::clamp<int64_t>(own->free - Reserve::late, 1, bytes);
  memory = backend->allocate(capacity);
}

Tensor Workbench::place(const Specimen &specimen, const View &view) const {
  return {memory + (view.offset + specimen.moves.at(view.buffer)), view.dtype,
          view.shape, view.strides};
}

KernelCall Workbench::place(const Specimen &specimen,
                            const Launch &launch) const {
  return resolveLaunch(launch,
                       [&](const View &view) { return place(specimen, view); });
}

Task Workbench::prepare(KernelCall call, int64_t algorithm) {
  std::visit(
      [&](auto &kernel) {
        if constexpr (requires { kernel.algorithm; })
          kernel.algorithm = algorithm;
      },
      call);
  return backend->prepare(call, Stream::Compute);
}

void Workbench::fillOperands(const Specimen &specimen) {
  const Launch &launch = specimen.launch;
  for (const kernels::OperandSpec &operand : kernelOf(launch).operands) {
    const View *view = findView(launch, operand);
    if (!view || !readsOperand(launch, operand))
      continue;
    auto kept = specimen.contents.find(std::string(operand.name));
    std::span<const std::byte> pattern = kept == specimen.contents.end()
                                             ? getPattern(view->dtype)
                                             : kept->second;
    std::byte *to = place(specimen, *view).data;
    for (size_t done = 0, bytes = spanBytes(*view); done < bytes;
         done += pattern.size())
      backend->upload(to + done,
                      pattern.first(std::min(pattern.size(), bytes - done)),
                      Stream::Compute);
  }
  // Attention also reads what other kernels make of those.
  std::visit(
      [&](const auto &call) {
        if constexpr (requires { call.kvHeads; })
          prepare(kernels::MaskTiles<Tensor>{call.mask, call.tiles})();
        if constexpr (
            requires { call.kvHeads; } && requires { call.forward(); })
          prepare(call.forward())();
      },
      place(specimen, launch));
}

int64_t Workbench::countCandidates(const Specimen &specimen) {
  int64_t limit = limitCandidates(specimen.launch.kernel);
  return specimen.unfused ? limit
                          : std::min(limit, backend->countAlgorithms(place(
                                                specimen, specimen.launch)));
}

std::vector<Task> Workbench::prepareCandidates(const Specimen &specimen,
                                               int64_t count,
                                               int64_t gemmAlgorithm) {
  fillOperands(specimen);
  std::vector<Task> tasks;
  if (const auto &pair = specimen.unfused)
    tasks.emplace_back(
        [gemm = prepare(place(specimen, pair->gemm), gemmAlgorithm),
         activation = prepare(place(specimen, pair->activation))] {
          gemm();
          activation();
        });
  while (std::ssize(tasks) < count)
    tasks.push_back(
        prepare(place(specimen, specimen.launch), std::ssize(tasks)));
  return tasks;
}

double Workbench::time(const Task &task, int64_t calls) {
  backend->stamp(Stream::Compute);
  for (int64_t call = 0; call < calls; ++call)
    task();
  backend->stamp(Stream::Compute);
  backend->synchronize();
  return backend->takeStamps().back() / static_cast<double>(calls);
}

} // namespace sprun
