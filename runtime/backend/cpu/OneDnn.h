// oneDNN's matmul, bound to its operands' layouts.

#ifndef SPRUN_BACKEND_CPU_ONEDNN_H
#define SPRUN_BACKEND_CPU_ONEDNN_H

#include <oneapi/dnnl/dnnl.hpp>

#include <array>
#include <optional>
#include <string_view>

namespace sprun::cpu {

/// It is planned for as many threads as OpenMP offers when it is made. Each run
/// configures AMX's registers and releases them. Only one thread may run it at
/// a time, though its code is shared with all others of the same shape.
class OneDnnMatmul {
public:
  using Layout = dnnl::memory::desc;

  /// Empty if oneDNN has no fast code for it on this CPU.
  static std::optional<OneDnnMatmul> make(const Layout &a, const Layout &b,
                                          const Layout &c, bool accumulates) {
    static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    attributes.set_deterministic(true);
    if (accumulates) {
      dnnl::post_ops sum;
      sum.append_sum();
      attributes.set_post_ops(sum);
    }
    dnnl::matmul::primitive_desc choice(cpu, a, b, c, attributes,
                                        /*allow_empty=*/true);
    if (!choice || std::string_view(choice.impl_info_str()).starts_with("ref"))
      return std::nullopt;
    return OneDnnMatmul(choice, cpu);
  }

  int64_t scratchBytes() const {
    return static_cast<int64_t>(memories.back().get_desc().get_size());
  }

  void run(void *a, void *b, void *c, void *scratch) const {
    constexpr std::array roles = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST,
                                  DNNL_ARG_SCRATCHPAD};
    std::array addresses = {a, b, c, scratch};
    // The C interface takes these without a hash table's allocations.
    std::array<dnnl_exec_arg_t, roles.size()> arguments{};
    for (size_t index = 0; index < roles.size(); ++index) {
      memories[index].set_data_handle(addresses[index]);
      arguments[index] = {roles[index], memories[index].get()};
    }
    dnnl::error::wrap_c_api(dnnl_primitive_execute(gemm.get(), stream.get(),
                                                   arguments.size(),
                                                   arguments.data()),
                            "oneDNN could not run a GEMM");
    dnnl::error::wrap_c_api(dnnl_stream_wait(stream.get()),
                            "oneDNN could not finish a GEMM");
  }

private:
  OneDnnMatmul(const dnnl::matmul::primitive_desc &choice,
               const dnnl::engine &cpu)
      : gemm(choice), stream(cpu),
        memories{{{choice.src_desc(), cpu, nullptr},
                  {choice.weights_desc(), cpu, nullptr},
                  {choice.dst_desc(), cpu, nullptr},
                  {choice.scratchpad_desc(), cpu, nullptr}}} {}

  dnnl::matmul gemm;
  dnnl::stream stream;
  std::array<dnnl::memory, 4> memories;
};

} // namespace sprun::cpu

#endif // SPRUN_BACKEND_CPU_ONEDNN_H
