// A plan's own kernels, in this process's memory.

#ifndef SPRUN_BACKEND_CPU_GENERATEDCODE_H
#define SPRUN_BACKEND_CPU_GENERATEDCODE_H

#include "backend/Backend.h"
#include "backend/cpu/Team.h"

namespace sprun::cpu {

class GeneratedCode {
public:
  /// Takes the code for the best instruction set that this CPU has.
  explicit GeneratedCode(const Plan &plan);
  GeneratedCode(const GeneratedCode &) = delete;
  GeneratedCode &operator=(const GeneratedCode &) = delete;
  ~GeneratedCode();

  Task prepare(const kernels::Generated<Tensor> &call, Team &team) const;

private:
  const Plan &plan;
  const schema::CodeT &code;
  void *memory;
};

} // namespace sprun::cpu

#endif // SPRUN_BACKEND_CPU_GENERATEDCODE_H
