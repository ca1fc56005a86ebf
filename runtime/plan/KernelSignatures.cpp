#include "plan/KernelSignatures.h"

#include "schema/Activation.h"
#include "schema/KernelLayout.h"
#include "support/Error.h"
#include "support/Text.h"

#include <array>
#include <cmath>
#include <map>

namespace sprun {
namespace {

/// Binds the letters of a signature to one launch's extents and types.
struct Bindings {
  std::map<char, int64_t> extents;
  std::map<char, DType> types;
  const Launch *launch;
  Target target;

  int64_t operator[](char letter) const { return extents.at(letter); }
  const View *view(std::string_view name) const {
    const Argument *argument = findNamed(launch->reads, name);
    if (!argument)
      argument = findNamed(launch->writes, name);
    return argument ? argument->view.get() : nullptr;
  }
  const double *scalar(std::string_view name) const {
    const schema::ScalarT *found = findNamed(launch->scalars, name);
    return found ? &found->value : nullptr;
  }
};

/// An argument is `name:type:dims`. With `name?`, it or a scalar is optional.
///
/// The type is f (f32), i (i32), or a capital that stands for f32 or bf16. A
/// is the activations' type, which on a GPU is bf16. A dimension is a letter or
/// a digit. Those before a `|` may have any stride, and the rest are dense. `*`
/// leaves the shape to `holds`.
struct Signature {
  std::string_view kernel, reads, writes, scalars;
  bool (*holds)(const Bindings &) = nullptr;
};

bool sameShapes(const Bindings &b) {
  return b.view("from")->shape == b.view("to")->shape &&
         (b.view("from")->dtype == DType::I32) ==
             (b.view("to")->dtype == DType::I32);
}

bool rowsFit(const Bindings &b) {
  const double *inM = b.scalar("rows_in_m"), *inK = b.scalar("rows_in_k");
  if (!inM && !inK)
    return true;
  double rows = inM ? *inM : *inK;
  auto tokens = static_cast<double>(b[inM ? 'm' : 'k']);
  return (!inK || (!inM && *b.scalar("accumulate") != 0)) && rows >= 1 &&
         rows == std::floor(rows) && std::fmod(tokens, rows) == 0;
}

bool gemmOperands(const Bindings &b) {
  auto liesInLines = [](const View *view) {
    return std::ranges::any_of(std::array{0, 1}, [&](int fast) {
      return view->strides[fast] == 1 &&
             (view->shape[1 - fast] == 1 ||
              view->strides[1 - fast] >= view->shape[fast]);
    });
  };
  return liesInLines(b.view("a")) && liesInLines(b.view("b")) && rowsFit(b) &&
         (b.types.at('U') == DType::F32 || b.types.at('A') == DType::BF16);
}

bool residualHasSum(const Bindings &b) {
  return !b.view("residual") == !b.view("sum");
}

bool slotsHaveLosses(const Bindings &b) {
  return !b.view("slots") == !b.view("slot_losses");
}

bool tilesFit(const Bindings &b) {
  auto [count, fields] = maskTilesShape(b.target, b['s']);
  return b['t'] == count && b['f'] == fields;
}

bool knowsFunction(const Bindings &b) {
  double function = *b.scalar("function");
  return function >= 0 && function < activationCount &&
         function == static_cast<int>(function);
}

bool dropoutFits(const Bindings &b) {
  const double *probability = b.scalar("dropout");
  return !b.view("noise") == !probability && !b.view("salts") == !probability &&
         (!probability || (*probability >= 0 && *probability < 1));
}

template <int64_t (*Needed)(Target, AttentionShape)>
bool attentionFits(const Bindings &b) {
  AttentionShape shape{b['b'], b['s'], b['h'],
                       b['k'], b['d'], sizeOf(b.types.at('A'))};
  return tilesFit(b) && dropoutFits(b) && supportsHeadSize(b.target, b['d']) &&
         b['w'] >= Needed(b.target, shape);
}

constexpr Signature signatures[] = {
    {"copy", "from:*:*", "to:*:*", "", sameShapes},
    {"zero", "", "to:T:r|w", ""},
    {"add", "a:T:r|w b:T:r|w", "sum:T:r|w", ""},
    {"add_bias", "x:A:r|w bias:f:w", "y:A:r|w", ""},
    {"sum_rows", "x:A:r|w", "sum:f:w", ""},
    {"gather", "from:T:on|w indices:i:m range?:i:2", "to:T:om|w", ""},
    {"scatter_add", "from:T:om|w indices:i:m range?:i:2", "to:U:on|w", "skip"},
    {"matmul", "a:A:mk| b:A:kn|", "c:U:m|n", "accumulate rows_in_m? rows_in_k?",
     gemmOperands},
    {"rms_norm", "x:A:r|hw residual?:A:r|hw weight:f:w", "sum?:A:r|hw y:A:r|hw",
     "epsilon", residualHasSum},
    {"rms_norm_grad", "x:A:r|hw weight:f:w dy:A:r|hw residual?:A:r|hw",
     "dx:A:r|hw dweight:f:w", "epsilon"},
    {"layer_norm", "x:A:r|1w residual?:A:r|1w weight:f:w bias:f:w",
     "sum?:A:r|1w y:A:r|1w", "epsilon", residualHasSum},
    {"layer_norm_grad", "x:A:r|1w weight:f:w dy:A:r|1w residual?:A:r|1w",
     "dx:A:r|1w dweight:f:w", "epsilon"},
    {"activation", "x:A:r|w", "y:A:r|w", "function", knowsFunction},
    {"activation_grad", "x:A:r|w dy:A:r|w", "dx:A:r|w", "function",
     knowsFunction},
    {"scale", "x:A:r|w", "y:A:r|w", "factor"},
    {"dropout", "x:A:r|w noise:i:r salts:i:1", "y:A:r|w", "dropout",
     dropoutFits},
    {"rotary_table", "positions:i:r frequencies:f:n", "table:f:r|d", "",
     [](const Bindings &b) { return b['d'] == 2 * b['n']; }},
    {"rope", "x:A:rg|hd table:f:r|d", "y:A:rg|hd", "inverse",
     [](const Bindings &b) { return b['d'] % 2 == 0; }},
    {"swiglu", "gate:A:r|w up:A:r|w", "y:A:r|w", ""},
    {"swiglu_grad", "gate:A:r|w up:A:r|w dy:A:r|w", "dgate:A:r|w dup:A:r|w",
     ""},
    {"mask_tiles", "mask:i:b5s", "tiles:i:btf", "", tilesFit},
    {"flash_mask",
     "q:A:bs|hd k:A:bs|kd v:A:bs|kd kv_heads:i:h mask:i:b5s tiles:i:btf "
     "noise?:i:bs salts?:i:h",
     "out:A:bs|hd lse:f:bhs workspace:f:w", "scale dropout?",
     attentionFits<forwardWorkspace>},
    {"flash_mask_grad",
     "q:A:bs|hd k:A:bs|kd v:A:bs|kd kv_heads:i:h mask:i:b5s tiles:i:btf "
     "out:A:bs|hd lse:f:bhs dout:A:bs|hd noise?:i:bs salts?:i:h",
     "dq:A:bs|hd dk:A:bs|kd dv:A:bs|kd workspace:f:w", "scale dropout?",
     attentionFits<backwardWorkspace>},
    {"softmax_statistics", "logits:A:r|v labels:i:r range:i:2",
     "statistics:f:r2", ""},
    {"cross_entropy", "statistics:f:nr2 weights:f:r slots?:i:r",
     "loss:f:1 slot_losses?:f:s", "", slotsHaveLosses},
    {"cross_entropy_grad", "statistics:f:nr2 weights:f:r labels:i:r range:i:2",
     "logits:A:r|v", ""},
    {"ranking_loss", "scores:f:bn rankings:f:b4n reference?:f:bn",
     "loss:f:1 accuracy:f:1 margin:f:1 rewards:f:bn", ""},
    {"ranking_loss_grad", "scores:f:bn rankings:f:b4n reference?:f:bn",
     "gradient:f:bn", ""},
    {"sum_squares", "x:f:n", "sum:f:1", ""},
    {"sqrt", "x:f:1", "y:f:1", ""},
    {"adamw", "gradient:f:n norm:f:1 loss?:f:1 settings:f:8",
     "master:f:n first:f:n second:f:n rounded?:T:n", "decay"},
};

std::vector<std::string_view> words(std::string_view text) {
  return text.empty() ? std::vector<std::string_view>() : split(text, ' ');
}

bool bindType(char letter, DType dtype, Bindings &bindings) {
  if (letter == 'f' || letter == 'i')
    return dtype == (letter == 'f' ? DType::F32 : DType::I32);
  return letter == '*' ||
         (dtype != DType::I32 &&
          bindings.types.try_emplace(letter, dtype).first->second == dtype);
}

bool bindShape(std::string_view dims, const View &view, Bindings &bindings) {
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
    if (bindings.extents.try_emplace(letter, extent).first->second !=
        view.shape[dim])
      return false;
  }
  return isDense(view.shape, view.strides, bar == dims.npos ? 0 : bar);
}

void bindArguments(std::string_view spec,
                   const std::vector<Argument> &arguments, Bindings &bindings) {
  size_t known = 0;
  for (std::string_view entry : words(spec)) {
    std::vector<std::string_view> parts = split(entry, ':');
    std::string_view name = parts[0].substr(0, parts[0].find('?'));
    const Argument *argument = findNamed(arguments, name);
    if (!argument && name == parts[0])
      throw badInput("lacks its argument {}", name);
    if (!argument)
      continue;
    ++known;
    if (!bindType(parts[1][0], argument->view->dtype, bindings) ||
        !bindShape(parts[2], *argument->view, bindings))
      throw badInput("has an argument that is not {}", entry);
  }
  if (known != arguments.size())
    throw badInput("has an argument that the kernel does not take");
}

bool hasScalars(std::string_view spec, const Bindings &bindings) {
  size_t known = 0;
  for (std::string_view entry : words(spec)) {
    bool isGiven = bindings.scalar(entry.substr(0, entry.find('?')));
    if (!isGiven && !entry.ends_with('?'))
      return false;
    known += isGiven;
  }
  return known == bindings.launch->scalars.size();
}

} // namespace

bool isKernel(std::string_view name) {
  return std::ranges::count(signatures, name, &Signature::kernel) != 0;
}

bool addsTo(const Launch &launch, std::string_view result) {
  constexpr std::string_view sums[] = {"accuracy", "dweight", "first",
                                       "logits",   "loss",    "margin",
                                       "master",   "second",  "slot_losses"};
  if (launch.kernel == "matmul")
    return result == "c" && findNamed(launch.scalars, "accumulate")->value != 0;
  return result != "scratch" &&
         (launch.kernel == "scatter_add" || launch.kernel.starts_with("sum_") ||
          std::ranges::count(sums, result) != 0);
}

void checkLaunch(const Launch &launch, Target target) {
  const auto *signature =
      std::ranges::find(signatures, launch.kernel, &Signature::kernel);
  if (signature == std::end(signatures))
    throw badInput("is no kernel of this sprun's; a newer one may have it");
  Bindings bindings{{}, {}, &launch, target};
  bool hasScratch = takesScratch(target, launch.kernel);
  bindArguments(signature->reads, launch.reads, bindings);
  bindArguments(std::string(signature->writes) +
                    (hasScratch ? " scratch:f:z" : ""),
                launch.writes, bindings);
  if (auto type = bindings.types.find('A'); isGpu(target) &&
                                            type != bindings.types.end() &&
                                            type->second != DType::BF16)
    throw badInput("must be in bf16 on a GPU");
  if (!hasScalars(signature->scalars, bindings))
    throw badInput("must have just the scalars [{}]", signature->scalars);
  if ((signature->holds && !signature->holds(bindings)) ||
      (hasScratch && bindings['z'] < cuda::scratchWords))
    throw badInput("has arguments that do not fit together");
}

} // namespace sprun
