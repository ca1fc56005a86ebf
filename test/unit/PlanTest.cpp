#include "TestPlan.h"
#include "data/PlanTask.h"
#include "exec/Shards.h"
#include "plan/PlanChecker.h"
#include "plan/TrainingContract.h"
#include "support/Hash.h"

namespace sprun {
namespace {

using testing::ElementsAre;

/// The first instruction of a micro-batch for which `get` gives an action.
template <typename Get>
auto &firstAction(Plan &plan, Get get) {
  auto program =
      std::ranges::find(plan.programs, "micro_batch", &Program::name);
  for (Instruction &instruction : program->instructions)
    if (auto *action = get(instruction.action))
      return *action;
  throw failure("the test plan has no such instruction");
}

Launch &firstMatmul(Plan &plan) {
  return firstAction(plan, [](schema::ActionUnion &action) {
    Launch *launch = action.AsLaunch();
    return launch && launch->kernel == "matmul" ? launch : nullptr;
  });
}

Collective &firstCollective(Plan &plan) {
  return firstAction(plan, [](auto &action) { return action.AsCollective(); });
}

/// Valid, and small enough to damage in every way.
Plan smallPlan() {
  Plan plan = testPlan();
  for (Program &program : plan.programs)
    if (program.name == "micro_batch" || program.name == "load_weights")
      program.instructions.clear();
  return plan;
}

bool isRefusedByName(std::string_view bytes) {
  try {
    decodePlan(bytes, "x.plan");
  } catch (const Error &error) {
    return error.status() == ExitStatus::BadInput &&
           std::string_view(error.what()).starts_with("x.plan: ");
  }
  return false;
}

TEST(PlanFile, RefusesEveryTruncationAndFlippedBit) {
  std::string bytes = encodePlan(smallPlan());
  for (size_t at = 0; at < bytes.size(); ++at) {
    ASSERT_TRUE(isRefusedByName(bytes.substr(0, at))) << "cut at " << at;
    const char whole = bytes[at];
    for (int bit = 0; bit < 8; ++bit) {
      bytes[at] = static_cast<char>(whole ^ 1 << bit);
      ASSERT_TRUE(isRefusedByName(bytes)) << "bit " << bit << " of " << at;
    }
    bytes[at] = whole;
  }
  EXPECT_NO_THROW(decodePlan(bytes, "x.plan"));
}

/// A plan with a right checksum, and no more than `finish` adds to it.
template <typename Finish>
std::string sealPlan(flatbuffers::FlatBufferBuilder &builder, Finish finish) {
  auto target = builder.CreateString("cpu");
  auto model = schema::CreateModel(builder);
  schema::PlanBuilder plan(builder);
  plan.add_format_version(fmt::underlying(schema::Format::Version));
  plan.add_target(target);
  plan.add_model(model);
  finish(plan);
  schema::FinishPlanBuffer(builder, plan.Finish());
  std::string bytes(reinterpret_cast<const char *>(builder.GetBufferPointer()),
                    builder.GetSize());
  uint64_t checksum = hashBytes(bytes);
  return bytes.append(reinterpret_cast<char *>(&checksum), sizeof checksum);
}

TEST(PlanFile, RefusesOneThatUnpacksToMoreThanItHolds) {
  auto withCopies = [](size_t count) {
    flatbuffers::FlatBufferBuilder builder;
    auto text = builder.CreateString(std::string(1000, 'a'));
    auto option = schema::CreateOption(builder, builder.CreateString(""), text);
    auto options = builder.CreateVector(std::vector(count, option));
    std::string bytes =
        sealPlan(builder, [&](auto &plan) { plan.add_options(options); });
    return [bytes] { decodePlan(bytes, "x.plan"); };
  };
  EXPECT_THAT(withCopies(1), refusesWith("its arena"));
  EXPECT_THAT(withCopies(1000), refusesWith("not a well-formed plan"));
}

TEST(PlanFile, RefusesAFieldOfALaterSchema) {
  auto withNextField = [](uint8_t value) {
    flatbuffers::FlatBufferBuilder builder;
    auto text = builder.CreateString("");
    schema::OptionBuilder option(builder);
    option.add_name(text);
    option.add_value(text);
    builder.AddElement<uint8_t>(schema::Option::VT_VALUE + 2, value, 0);
    auto options = builder.CreateVector(std::vector{option.Finish()});
    std::string bytes =
        sealPlan(builder, [&](auto &plan) { plan.add_options(options); });
    return [bytes] { decodePlan(bytes, "x.plan"); };
  };
  // A field with its default is not written, and so asks for nothing new.
  EXPECT_THAT(withNextField(0), refusesWith("its arena"));
  EXPECT_THAT(withNextField(1), refusesWith("Upgrade sprun"));
}

TEST(PlanFile, RefusesAMisalignedList) {
  auto withPadding = [](size_t bytes) {
    flatbuffers::FlatBufferBuilder builder;
    builder.PushElement(int64_t{0});
    builder.Pad(bytes + sizeof(schema::Buffer));
    flatbuffers::Offset<flatbuffers::Vector<const schema::Buffer *>> buffers(
        builder.PushElement(uint32_t{1}));
    std::string plan =
        sealPlan(builder, [&](auto &root) { root.add_buffers(buffers); });
    return [plan] { decodePlan(plan, "x.plan"); };
  };
  EXPECT_THAT(withPadding(0), refusesWith("its arena"));
  EXPECT_THAT(withPadding(4), refusesWith("not a well-formed plan"));
}

TEST(PlanFile, RefusesANewerFormat) {
  Plan plan = testPlan();
  plan.format_version = fmt::underlying(schema::Format::Version) + 1;
  EXPECT_THAT([&] { decodePlan(encodePlan(plan), "x.plan"); },
              refusesWith("Upgrade sprun"));
}

// The plan is a Llama's, so only its task can say that it is an encoder's.
TEST(PlanFile, TakesTheHeadAndMaskOfFormat1FromItsTask) {
  const std::tuple<std::string, Head, bool> cases[] = {
      {"lm", Head::NextToken, true},
      {"mlm", Head::MaskedToken, false},
      {"classify", Head::Sequence, false}};
  for (const auto &[task, head, isCausal] : cases) {
    Plan stored = testPlan();
    stored.format_version = 1;
    stored.model->head = Head::LastToken;
    stored.options = {{{}, "task", task}};
    Plan plan = decodePlanWithTask(encodePlan(stored), "x.plan");
    EXPECT_EQ(plan.model->head, head) << task;
    EXPECT_EQ(findInput(plan, Role::Mask)->is_causal, isCausal) << task;
  }
}

TEST(PlanChecker, RefusesPlantedFaults) {
  const std::pair<std::string, void (*)(Plan &)> faults[] = {
      {"outside the arena", [](Plan &p) { p.arena_bytes -= 1024; }},
      {"outside the arena",
       [](Plan &p) { firstMatmul(p).reads[0].view->strides[0] = INT64_MAX; }},
      {"misaligned", [](Plan &p) { ++firstMatmul(p).reads[0].view->offset; }},
      {"not b:A:kn|",
       [](Plan &p) { --firstMatmul(p).reads[0].view->shape[1]; }},
      {"lacks its argument b",
       [](Plan &p) { firstMatmul(p).reads.pop_back(); }},
      {"just the scalars", [](Plan &p) { firstMatmul(p).scalars.clear(); }},
      {"is no kernel", [](Plan &p) { firstMatmul(p).kernel = "conv"; }},
      {"mesh axis", [](Plan &p) { firstCollective(p).axes = {"pp"}; }},
      {"do not fit its kind",
       [](Plan &p) { firstCollective(p).axes = {"sp", "tp"}; }},
      {"was not recorded",
       [](Plan &p) {
         ++firstAction(p, [](auto &action) {
             return action.AsWaitEvent();
           }).event;
       }},
      {"do not make up",
       [](Plan &p) { p.inputs[0].shard->global_shape[1] *= 2; }},
      {"no program update", [](Plan &p) { p.programs.pop_back(); }},
      {"no output", [](Plan &p) { p.programs.back().outputs.pop_back(); }},
      {"empty or repeated axis", [](Plan &p) { p.mesh[0].size = 0; }}};
  for (const auto &[message, plant] : faults) {
    Plan plan = testPlan();
    plant(plan);
    EXPECT_THAT([&] { checkPlan(plan, "x.plan"); }, refusesWith(message));
  }
}

Shard &tokensOf(Plan &plan) {
  return *std::ranges::find(plan.inputs, "tokens", &Input::name)->shard;
}

/// The block stays as it is, and lies in a bucket along dp.
void putInBucket(Shard &shard, const Shape &part) {
  shard.cut = std::make_unique<schema::CutT>();
  shard.cut->shape = std::exchange(shard.view->shape, part);
  shard.view->strides.assign(part.size(), 1);
  shard.cut->axes = {"dp"};
}

void markRows(Plan &plan, const char *name, double rows) {
  schema::ScalarT &scalar = firstMatmul(plan).scalars.emplace_back();
  scalar.name = name;
  scalar.value = rows;
}

TEST(PlanChecker, RefusesWhatNoCompilerWrites) {
  const std::pair<std::string, void (*)(Plan &)> faults[] = {
      {"too many axes", [](Plan &p) { p.mesh.resize(17); }},
      {"too many programs", [](Plan &p) { p.programs.resize(65); }},
      {"no possible size", [](Plan &p) { p.inputs[0].limit = 1LL << 32; }},
      {"safetensors cannot hold",
       [](Plan &p) { p.parameters[0].name = "\xFF"; }},
      {"safetensors cannot hold",
       [](Plan &p) { p.parameters[0].name = "__metadata__"; }},
      {"the layout of its experts",
       [](Plan &p) {
         p.parameters[0].experts = std::make_unique<schema::ExpertsT>();
         p.parameters[0].experts->names = {"no star"};
       }},
      {"do not fit together",
       [](Plan &p) { firstMatmul(p).reads[0].view->strides = {2, 1}; }},
      {"do not fit together", [](Plan &p) { markRows(p, "rows_in_m", 3); }},
      {"do not fit together", [](Plan &p) { markRows(p, "rows_in_m", 0.5); }},
      {"do not fit together", [](Plan &p) { markRows(p, "rows_in_k", 3); }},
      {"tokens are not rows",
       [](Plan &p) {
         Shard &tokens = tokensOf(p);
         tokens.global_shape = tokens.view->shape = {1, 1};
         tokens.axes.assign(2, {});
         putInBucket(tokens, {});
       }},
      {"bucket that is too large",
       [](Plan &p) {
         p.arena_bytes = 1LL << 52;
         p.mesh[0].size = 1 << 18;
         Shard &master = *p.parameters[0].master;
         p.buffers[master.view->buffer] = {0, p.arena_bytes, true};
         putInBucket(master, {1LL << 49});
       }},
      {"not sharded as its parameter is", [](Plan &p) {
         Shard &moment =
             *std::ranges::find(p.programs, "reset_optimizer", &Program::name)
                  ->outputs[0]
                  .shard;
         putInBucket(moment, {elementCount(moment.view->shape)});
       }}};
  for (const auto &[message, plant] : faults) {
    Plan plan = testPlan();
    plant(plan);
    EXPECT_THAT([&] { checkPlan(plan, "x.plan"); }, refusesWith(message));
  }
}

TEST(PlanChecker, RefusesDeclarationsThatThePlanDoesNotMeet) {
  const std::pair<std::string, void (*)(Plan &)> faults[] = {
      {"its first metric is not loss", [](Plan &p) { p.metrics.clear(); }},
      {"has no output entropy",
       [](Plan &p) { p.metrics.push_back({{}, "entropy"}); }},
      {"unknown unit",
       [](Plan &p) { p.metrics[0].mean_over = static_cast<schema::Unit>(9); }},
      {"has no output rewards", [](Plan &p) { p.scores = {"rewards"}; }},
      {"repeated or malformed name 'loss'",
       [](Plan &p) { p.scores = {"loss"}; }},
      {"declares no optimizer", [](Plan &p) { p.optimizer.reset(); }},
      {"has no output momentum/",
       [](Plan &p) { p.optimizer->states = {"momentum"}; }},
      {"repeated or malformed name 'weight'",
       [](Plan &p) { p.optimizer->states = {"weight"}; }},
      {"setting 'nesterov' is none",
       [](Plan &p) { p.optimizer->settings[0] = "nesterov"; }},
      {"input optimizer is unknown, or of the wrong shape",
       [](Plan &p) { p.optimizer->settings.pop_back(); }},
      {"has the role of another", [](Plan &p) {
         std::ranges::find(p.inputs, "positions", &Input::name)->role =
             schema::Role::Tokens;
       }}};
  for (const auto &[message, plant] : faults) {
    Plan plan = testPlan();
    plant(plan);
    EXPECT_THAT([&] { checkPlan(plan, "x.plan"); }, refusesWith(message));
  }
}

std::vector<Instruction> &microBatch(Plan &plan) {
  return std::ranges::find(plan.programs, "micro_batch", &Program::name)
      ->instructions;
}

/// Removes the micro-batch's instructions that `isChosen`.
template <typename IsChosen>
void remove(Plan &plan, IsChosen isChosen) {
  std::erase_if(microBatch(plan), isChosen);
}

template <Stream Which>
void removeWaits(Plan &plan) {
  remove(plan, [](const Instruction &i) {
    return i.action.AsWaitEvent() && i.stream == Which;
  });
}

template <typename Change>
void changeCollectives(Plan &plan, Change change) {
  for (Instruction &instruction : microBatch(plan))
    if (const Collective *collective = instruction.action.AsCollective();
        collective && collective->kind == CollectiveKind::AllToAll)
      change(instruction);
}

/// Moves the result of the first GEMM, with all its views, onto that GEMM's `a`
/// or `b`.
template <int Operand>
void overlapResult(Plan &plan) {
  Launch &gemm = firstMatmul(plan);
  uint32_t moved = gemm.writes[0].view->buffer;
  schema::Buffer &buffer = plan.buffers[moved];
  int64_t shift = gemm.reads[Operand].view->offset - buffer.offset();
  buffer = {buffer.offset() + shift, buffer.bytes(), false};
  plan.arena_bytes += buffer.bytes();
  for (Instruction &instruction : microBatch(plan))
    if (Launch *launch = instruction.action.AsLaunch())
      for (auto *arguments : {&launch->reads, &launch->writes})
        for (Argument &argument : *arguments)
          argument.view->offset += argument.view->buffer == moved ? shift : 0;
}

TEST(PlanChecker, RefusesPlantedHazards) {
  const std::pair<std::string, void (*)(Plan &)> faults[] = {
      {"outside its buffer",
       [](Plan &p) { firstMatmul(p).writes[0].view->offset += 64; }},
      {"before it is written",
       [](Plan &p) {
         remove(p, [](const Instruction &i) {
           return i.action.AsLaunch() &&
                  i.action.AsLaunch()->kernel == "swiglu";
         });
       }},
      {"before it is written",
       [](Plan &p) {
         remove(p, [](const Instruction &i) {
           return i.action.AsLaunch() && i.action.AsLaunch()->kernel == "zero";
         });
       }},
      {"overlaps another live one", overlapResult<0>},
      {"overlaps another live one", overlapResult<1>},
      {"no event orders them", removeWaits<Stream::Compute>},
      {"no event orders them", removeWaits<Stream::Communication>},
      {"may differ in their order",
       [](Plan &p) {
         changeCollectives(p,
                           [](Instruction &i) { i.stream = Stream::Compute; });
       }},
      {"a group that also uses another stream",
       [](Plan &p) {
         // The other programs keep their streams.
         for (Instruction &i : microBatch(p))
           if (i.stream == Stream::Communication)
             i.stream = Stream::Network;
       }},
      {"overwrites what it has yet to send",
       [](Plan &p) {
         changeCollectives(p, [](Instruction &i) {
           Collective &swap = *i.action.AsCollective();
           *swap.receive = *swap.send;
         });
       }},
      {"overwrites what it has yet to send",
       [](Plan &p) {
         // Every rank takes the first block for its own.
         changeCollectives(p, [](Instruction &i) {
           Collective &sum = *i.action.AsCollective();
           sum.kind = CollectiveKind::ReduceScatter;
           *sum.receive = *sum.send;
           sum.receive->shape = {elementCount(sum.send->shape) / 2};
           sum.receive->strides = {1};
         });
       }},
      {"only other micro-batches write",
       [](Plan &p) {
         changeCollectives(p, [](Instruction &i) {
           i.action.AsCollective()->micro_batches = schema::MicroBatches::Last;
         });
       }},
      {"only some of its ranks", [](Plan &p) {
         changeCollectives(p, [](Instruction &i) { i.min_targets = 1; });
       }}};
  for (const auto &[message, plant] : faults) {
    Plan plan = testPlan();
    plant(plan);
    EXPECT_THAT([&] { checkPlan(plan, "x.plan"); }, refusesWith(message));
  }
}

TEST(Mesh, NumbersRanksWithTpInnermost) {
  Mesh mesh(testPlan());
  using Names = std::vector<std::string>;
  EXPECT_THAT(mesh.groupOf(5, Names{"tp"}), ElementsAre(4, 5));
  EXPECT_THAT(mesh.groupOf(5, Names{"sp"}), ElementsAre(5, 7));
  EXPECT_THAT(mesh.groupOf(5, Names{"dp"}), ElementsAre(1, 5));
  EXPECT_THAT(mesh.groupOf(5, Names{"tp", "sp"}), ElementsAre(4, 6, 5, 7));
  EXPECT_EQ(mesh.indexOf(5, Names{"tp", "sp"}), 2);
}

TEST(Shards, CoverEachElementOnceAndNoPadding) {
  Plan plan = testPlan();
  Mesh mesh(plan);
  for (const Parameter &parameter : plan.parameters) {
    const Shard &shard = *parameter.master;
    std::vector<int> visits(elementCount(parameter.checkpoint_shape));
    for (int rank : mesh.holdersOf(shard))
      forEachRun(shard, mesh.blockOf(shard, rank), [&](sprun::Run run) {
        EXPECT_LE(run.local + run.count, elementCount(shard.view->shape));
        for (int64_t index = 0; index < run.count; ++index)
          ++visits.at(run.global + index);
      });
    EXPECT_THAT(visits, testing::Each(1)) << parameter.name;
  }
}

} // namespace
} // namespace sprun
