#include "TestPlan.h"
#include "exec/Shards.h"
#include "plan/PlanChecker.h"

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

TEST(PlanFile, RefusesDamage) {
  const std::string bytes = testPlanBytes();
  for (size_t at = 0; at < bytes.size(); at += at < 64 ? 1 : 97) {
    std::string flipped = bytes;
    flipped[at] = static_cast<char>(flipped[at] ^ (1 << at % 8));
    EXPECT_THAT([&] { decodePlan(flipped, "x.plan"); }, refusesWith("x.plan"));
    EXPECT_THAT([&] { decodePlan(bytes.substr(0, at), "x.plan"); },
                refusesWith("x.plan"));
  }
}

TEST(PlanFile, RefusesANewerFormat) {
  Plan plan = testPlan();
  ++plan.format_version;
  EXPECT_THAT([&] { decodePlan(encodePlan(plan), "x.plan"); },
              refusesWith("Upgrade sprun"));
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
