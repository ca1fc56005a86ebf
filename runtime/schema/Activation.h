#ifndef SPRUN_SCHEMA_ACTIVATION_H
#define SPRUN_SCHEMA_ACTIVATION_H

namespace sprun {

/// The scalar `function` of the kernels `activation` and `activation_grad`.
enum class Activation { Gelu, GeluTanh, Relu, Silu, Tanh };
constexpr int activationCount = 5;

/// The tanh form of GELU is x sigmoid(x (linear + cubic x²)).
constexpr float geluLinear = 1.5957691216057308F;
constexpr float geluCubic = 0.044715F * geluLinear;

} // namespace sprun

#endif // SPRUN_SCHEMA_ACTIVATION_H
