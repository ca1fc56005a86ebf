#include "plan/KernelSignatures.h"
#include "plan/LaunchArguments.h"
#include "schema/kernels/AnyKernel.h"
#include "support/Error.h"
#include "support/Text.h"

#include <gmock/gmock.h>

#include <cmath>

namespace sprun::kernels {
namespace {

/// The arguments that plans of release 0.1.0 give each kernel. `>` marks one
/// that is written, `+` one that is updated, and `?` an optional one.
constexpr std::pair<std::string_view, std::string_view> released[] = {
    {"copy", "from:*:* >to:*:*"},
    {"zero", ">to:T:r|w"},
    {"add", "a:T:r|w b:T:r|w >sum:T:r|w"},
    {"add_bias", "x:A:r|w bias:f:w >y:A:r|w"},
    {"sum_rows", "x:A:r|w +sum:f:w >scratch:f:z"},
    {"gather", "from:T:on|w indices:i:m range?:i:2 >to:T:om|w"},
    {"scatter_add", "from:T:om|w indices:i:m range?:i:2 +to:U:on|w skip"},
    {"matmul",
     "a:A:mk| b:A:kn| >c:U:m|n >scratch:f:z accumulate rows_in_m? rows_in_k?"},
    {"rms_norm",
     "x:A:r|hw residual?:A:r|hw weight:f:w >sum?:A:r|hw >y:A:r|hw epsilon"},
    {"rms_norm_grad", "x:A:r|hw weight:f:w dy:A:r|hw residual?:A:r|hw "
                      ">dx:A:r|hw +dweight:f:w >scratch:f:z epsilon"},
    {"layer_norm", "x:A:r|1w residual?:A:r|1w weight:f:w bias:f:w >sum?:A:r|1w "
                   ">y:A:r|1w epsilon"},
    {"layer_norm_grad", "x:A:r|1w weight:f:w dy:A:r|1w residual?:A:r|1w "
                        ">dx:A:r|1w +dweight:f:w >scratch:f:z epsilon"},
    {"activation", "x:A:r|w >y:A:r|w function"},
    {"activation_grad", "x:A:r|w dy:A:r|w >dx:A:r|w function"},
    {"scale", "x:A:r|w >y:A:r|w factor"},
    {"dropout", "x:A:r|w noise:i:r salts:i:1 >y:A:r|w dropout"},
    {"rotary_table", "positions:i:r frequencies:f:n >table:f:r|d"},
    {"rope", "x:A:rg|hd table:f:r|d >y:A:rg|hd inverse"},
    {"swiglu", "gate:A:r|w up:A:r|w >y:A:r|w"},
    {"swiglu_grad", "gate:A:r|w up:A:r|w dy:A:r|w >dgate:A:r|w >dup:A:r|w"},
    {"mask_tiles", "mask:i:b5s >tiles:i:btf"},
    {"flash_mask", "q:A:bs|hd k:A:bs|kd v:A:bs|kd kv_heads:i:h mask:i:b5s "
                   "tiles:i:btf noise?:i:bs salts?:i:h >out:A:bs|hd >lse:f:bhs "
                   ">workspace:f:w scale dropout?"},
    {"flash_mask_grad",
     "q:A:bs|hd k:A:bs|kd v:A:bs|kd kv_heads:i:h mask:i:b5s tiles:i:btf "
     "out:A:bs|hd lse:f:bhs dout:A:bs|hd noise?:i:bs salts?:i:h >dq:A:bs|hd "
     ">dk:A:bs|kd >dv:A:bs|kd >workspace:f:w scale dropout?"},
    {"softmax_statistics",
     "logits:A:r|v labels:i:r range:i:2 >statistics:f:r2"},
    {"cross_entropy",
     "statistics:f:nr2 weights:f:r slots?:i:r +loss:f:1 +slot_losses?:f:s"},
    {"cross_entropy_grad",
     "statistics:f:nr2 weights:f:r labels:i:r range:i:2 +logits:A:r|v"},
    {"ranking_loss", "scores:f:bn rankings:f:b4n reference?:f:bn +loss:f:1 "
                     "+accuracy:f:1 +margin:f:1 >rewards:f:bn"},
    {"ranking_loss_grad",
     "scores:f:bn rankings:f:b4n reference?:f:bn >gradient:f:bn"},
    {"sum_squares", "x:f:n +sum:f:1 >scratch:f:z"},
    {"sqrt", "x:f:1 >y:f:1"},
    {"adamw", "gradient:f:n norm:f:1 loss?:f:1 settings:f:8 +master:f:n "
              "+first:f:n +second:f:n >rounded?:T:n decay"},
};

/// Arguments that now take more than they did: the kernel, then and now.
constexpr std::array<std::string_view, 3> widened[] = {
    {"sum_rows", "x:A:r|w", "x:T:r|w"},
    {"scale", "x:A:r|w", "x:T:r|w"},
    {"scale", ">y:A:r|w", ">y:T:r|w"},
    {"adamw", "+master:f:n", "+master:f:m"},
    {"adamw", ">rounded?:T:n", ">rounded?:T:m"},
    {"rope", "table:f:r|d", "table:f:r|t"},
    {"flash_mask", "v:A:bs|kd", "v:A:bs|ke"},
    {"flash_mask", ">out:A:bs|hd", ">out:A:bs|he"},
    {"flash_mask_grad", "v:A:bs|kd", "v:A:bs|ke"},
    {"flash_mask_grad", "out:A:bs|hd", "out:A:bs|he"},
    {"flash_mask_grad", "dout:A:bs|hd", "dout:A:bs|he"},
    {"flash_mask_grad", ">dv:A:bs|kd", ">dv:A:bs|ke"}};

TEST(KernelDeclarations, KeepReleasedArgumentsAndAddOnlyOptionalOnes) {
  for (auto [name, arguments] : released) {
    SCOPED_TRACE(name);
    const KernelSpec *kernel = findKernel(name);
    ASSERT_TRUE(kernel);
    std::vector<std::string> declared;
    declared.reserve(kernel->operands.size() + kernel->scalars.size());
    auto mark = [](Presence presence) {
      return presence == optional ? "?" : "";
    };
    for (const OperandSpec &operand : kernel->operands)
      declared.push_back(fmt::format("{}{}{}:{}",
                                     operand.effect == Effect::Update ? "+"
                                     : operand.isWritten()            ? ">"
                                                                      : "",
                                     operand.name, mark(operand.presence),
                                     operand.pattern));
    for (const ScalarSpec &scalar : kernel->scalars)
      declared.push_back(
          fmt::format("{}{}", scalar.name, mark(scalar.presence)));
    for (auto [owner, then, now] : widened)
      if (owner == name)
        std::ranges::replace(declared, now, then);
    for (std::string_view argument : split(arguments, ' '))
      EXPECT_EQ(std::erase(declared, argument), 1U) << argument;
    EXPECT_THAT(declared, testing::Each(testing::HasSubstr("?")));
  }
}

// A field that `declare` forgot would silently stay empty.
TEST(KernelDeclarations, StateEveryFieldOnceAndInOrder) {
  forEachKernel<const View *>([]<typename Kernel>(const Kernel &kernel) {
    SCOPED_TRACE(Kernel::name);
    size_t end = 0;
    auto align = [&](size_t to) { return (end + to - 1) / to * to; };
    auto expectNext = [&]<typename Field>(const auto &spec,
                                          const Field &field) {
      size_t offset = reinterpret_cast<const char *>(&field) -
                      reinterpret_cast<const char *>(&kernel);
      EXPECT_EQ(offset, align(alignof(Field))) << spec.name;
      end = offset + sizeof(Field);
    };
    forEachOperand(kernel, expectNext);
    forEachScalar(kernel, expectNext);
    EXPECT_EQ(align(alignof(Kernel)), sizeof(Kernel));
  });
}

TEST(KernelDeclarations, ReferToTheirOwnArguments) {
  for (const KernelSpec &kernel : allKernels()) {
    SCOPED_TRACE(kernel.name);
    EXPECT_EQ(findKernel(kernel.name), &kernel) << "two kernels have this name";
    EXPECT_TRUE(
        std::ranges::is_sorted(kernel.operands, {}, &OperandSpec::isWritten));
    EXPECT_EQ(kernel.findOperand(kernel.maskOperand) != nullptr,
              kernel.unit == WorkUnit::OperationsPerPair);
    for (const OperandSpec &operand : kernel.operands) {
      if (operand.updateFlag.empty())
        continue;
      const ScalarSpec *flag = kernel.findScalar(operand.updateFlag);
      EXPECT_TRUE(flag && flag->type == ScalarType::Flag &&
                  flag->presence == Presence::Required);
    }
  }
}

/// A contiguous view.
View viewOf(DType dtype, const Shape &shape) {
  View view;
  view.dtype = dtype;
  view.shape = shape;
  for (size_t dim = 0; dim < shape.size(); ++dim)
    view.strides.push_back(elementCount(std::span(shape).subspan(dim + 1)));
  return view;
}
View f32(const Shape &shape) { return viewOf(DType::F32, shape); }
View bf16(const Shape &shape) { return viewOf(DType::BF16, shape); }
View i32(const Shape &shape) { return viewOf(DType::I32, shape); }

using Given = std::optional<View>;

template <typename Kernel>
Launch launchOf(const Kernel &kernel) {
  Launch launch;
  launch.kernel = Kernel::name;
  forEachOperand(kernel, [&](const OperandSpec &spec, const Given &view) {
    if (!view)
      return;
    Argument &argument =
        (spec.isWritten() ? launch.writes : launch.reads).emplace_back();
    argument.name = spec.name;
    argument.view = std::make_unique<View>(*view);
  });
  forEachScalar(kernel, [&](const ScalarSpec &spec, const auto &field) {
    if (std::optional<double> value = encodeScalar(field)) {
      launch.scalars.emplace_back().name = spec.name;
      launch.scalars.back().value = *value;
    }
  });
  return launch;
}

/// The checker's complaint, or "".
std::string complaint(const Launch &launch, Target target = Target::Cpu) {
  try {
    checkLaunch(launch, target);
    return "";
  } catch (const Error &error) {
    return error.what();
  }
}

double workOf(const Launch &launch, double visiblePairs = 0) {
  return kernelOf(launch).work(listOperands(launch), visiblePairs);
}

Matmul<Given> smallMatmul() {
  return {.a = bf16({6, 4}), .b = bf16({4, 5}), .c = f32({6, 5})};
}

FlashMask<Given> smallAttention(int64_t headSize, Target target) {
  auto [count, fields] = maskTilesShape(target, 10);
  View queries = bf16({2, 10, 3, headSize}), keys = bf16({2, 10, 1, headSize});
  return {.q = queries,
          .k = keys,
          .v = keys,
          .kvHeads = i32({3}),
          .mask = i32({2, 5, 10}),
          .tiles = i32({2, count, fields}),
          .out = queries,
          .lse = f32({2, 3, 10}),
          .workspace =
              f32({forwardWorkspace(target, {2, 10, 3, 1, headSize, 2})}),
          .scale = 1};
}

TEST(KernelEffects, AMatmulReadsItsResultOnlyIfItAccumulates) {
  Matmul<Given> matmul = smallMatmul();
  const OperandSpec &result = *findKernel("matmul")->findOperand("c");
  EXPECT_FALSE(readsOperand(launchOf(matmul), result));
  matmul.accumulate = true;
  EXPECT_TRUE(readsOperand(launchOf(matmul), result));
}

TEST(KernelArguments, SurviveALaunch) {
  Matmul<Given> matmul = smallMatmul();
  matmul.accumulate = true;
  matmul.rowsInK = 2;
  Launch launch = launchOf(matmul);
  EXPECT_FALSE(matchLaunch<Zero>(launch));
  auto found = matchLaunch<Matmul>(launch).value();
  EXPECT_EQ(found.b->shape, (Shape{4, 5}));
  EXPECT_FALSE(found.scratch);
  EXPECT_TRUE(found.accumulate);
  EXPECT_EQ(found.rowsInM, std::nullopt);
  EXPECT_EQ(found.rowsInK, 2);
}

TEST(KernelWork, IsBytesUnlessDeclaredOtherwise) {
  EXPECT_EQ(workOf(launchOf(SumRows<Given>{
                .x = bf16({7, 3}), .sum = f32({3}), .scratch = f32({1000})})),
            7 * 3 * 2 + 3 * 4);
  EXPECT_EQ(workOf(launchOf(Gather<Given>{.from = f32({1, 1000, 3}),
                                          .indices = i32({5}),
                                          .to = f32({1, 5, 3})})),
            2 * 5 * 3 * 4);
  EXPECT_EQ(workOf(launchOf(smallMatmul())), 2 * 6 * 4 * 5);
  EXPECT_EQ(
      workOf(launchOf(smallAttention(8, Target::Cpu)), /*visiblePairs=*/11),
      11 * 4 * 3 * 8);
}

TEST(KernelWork, FallsWithNarrowerValuesWhichMayNotBeWider) {
  auto withValuesOf = [](int64_t size) {
    FlashMask<Given> attention = smallAttention(8, Target::Cpu);
    attention.v = bf16({2, 10, 1, size});
    attention.out = bf16({2, 10, 3, size});
    return launchOf(attention);
  };
  EXPECT_EQ(complaint(withValuesOf(2)), "");
  EXPECT_EQ(workOf(withValuesOf(2), /*visiblePairs=*/11), 11 * 2 * 3 * (8 + 2));
  EXPECT_THAT(complaint(withValuesOf(10)), testing::HasSubstr("no wider"));
}

TEST(KernelWork, CountsVisiblePairs) {
  EXPECT_EQ(estimateVisiblePairs({.rows = 2, .length = 64}), 64 * 64);
  EXPECT_EQ(estimateVisiblePairs({.rows = 1,
                                  .length = 64,
                                  .longestDocument = 16,
                                  .isBidirectional = true}),
            4 * 16 * 16);
  EXPECT_EQ(estimateVisiblePairs({.rows = 1, .length = 64, .window = 8}),
            64 * 8 - 8 * 8 / 2);
}

using testing::HasSubstr;

TEST(KernelChecks, ScratchAndPrecisionFollowTheTarget) {
  Matmul<Given> matmul = smallMatmul();
  EXPECT_EQ(complaint(launchOf(matmul)), "");
  EXPECT_THAT(complaint(launchOf(matmul), Target::Sm80),
              HasSubstr("lacks its argument scratch"));
  matmul.scratch = f32({16});
  EXPECT_THAT(complaint(launchOf(matmul)), HasSubstr("does not take"));
  EXPECT_THAT(complaint(launchOf(matmul), Target::Sm80),
              HasSubstr("scratch must have the target's size"));
  matmul.scratch = f32({traitsOf(Target::Sm80).scratchWords});
  EXPECT_EQ(complaint(launchOf(matmul), Target::Sm80), "");
  matmul.a->dtype = matmul.b->dtype = DType::F32;
  EXPECT_THAT(complaint(launchOf(matmul), Target::Sm80), HasSubstr("bf16"));
}

TEST(KernelChecks, NameTheConditionThatAttentionFails) {
  for (Target target : allTargets) {
    SCOPED_TRACE(nameOf(target));
    auto complaintAfter = [&](auto change) {
      FlashMask<Given> attention = smallAttention(8, target);
      change(attention);
      return complaint(launchOf(attention), target);
    };
    EXPECT_EQ(complaintAfter([](auto &) {}), "");
    EXPECT_THAT(complaintAfter([](auto &a) { --a.workspace->shape[0]; }),
                HasSubstr("workspace must be large enough"));
    EXPECT_THAT(complaintAfter([](auto &a) { a.dropout = 0.1; }),
                HasSubstr("must be given together"));
    EXPECT_THAT(complaintAfter([](auto &a) { a.tiles = i32({2, 1, 7}); }),
                HasSubstr("tiles must have"));
    EXPECT_EQ(complaint(launchOf(smallAttention(12, target)), target).empty(),
              !isGpu(target));
  }
}

TEST(KernelChecks, RefuseScalarsThatTheirFieldCannotHold) {
  Launch activation =
      launchOf(Activation<Given>{.x = f32({2, 3}), .y = f32({2, 3})});
  Launch scatter = launchOf(ScatterAdd<Given>{
      .from = f32({1, 2, 3}), .indices = i32({2}), .to = f32({1, 4, 3})});
  EXPECT_EQ(complaint(activation) + complaint(scatter), "");
  for (double value : {0.5, 1e300, std::nan("")}) {
    activation.scalars[0].value = scatter.scalars[0].value = value;
    EXPECT_THAT(complaint(activation), HasSubstr("function must be"));
    EXPECT_THAT(complaint(scatter), HasSubstr("skip must be an integer"));
  }
  activation.scalars[0].value = -1;
  EXPECT_THAT(complaint(activation), HasSubstr("function must be"));
}

TEST(ElementTypes, AnUnknownOneHasNoSize) {
  EXPECT_THROW(sizeOf(static_cast<DType>(200)), std::invalid_argument);
}

} // namespace
} // namespace sprun::kernels
