// Replays a plan's programs on a backend.

#ifndef SPRUN_EXEC_EXECUTOR_H
#define SPRUN_EXEC_EXECUTOR_H

#include "backend/Backend.h"
#include "exec/RowParts.h"
#include "plan/Mesh.h"
#include "plan/MicroBatchPlace.h"

#include <map>

namespace sprun {

class Executor {
public:
  struct Cost {
    int64_t calls = 0;
    double seconds = 0;
  };
  /// By kernel, or by kind of collective.
  using Profile = std::map<std::string_view, Cost>;

  /// When a launch, a collective or a transfer ran, in seconds.
  struct Span {
    std::string_view label, program;
    const Instruction *instruction;
    double start = 0, end = 0;
  };

  /// Allocates the arena and prepares every instruction. The plan has passed
  /// its checks, and outlives this. The backend has connected the plan's
  /// groups. `usesCopyEngines` is as in the backend's options.
  Executor(const Plan &plan, std::unique_ptr<Backend> backend, int rank,
           bool usesCopyEngines = false);

  std::string describeDevice() const { return backend->describe(); }
  std::optional<DeviceMemory> measureMemory() const {
    return backend->measureMemory();
  }
  double peakRate() const { return backend->peakRate(); }

  /// Queues a program. `pause` is called at the start and after every fraction
  /// of a second of work, at the same instructions on all ranks, and may throw
  /// to abandon the rest.
  void run(std::string_view program, BatchFill fill = {},
           MicroBatchPlace place = {},
           const std::function<void(const Instruction &)> &pause = {});

  /// Runs the collectives that a program keeps for a step's last micro-batch,
  /// with their launches, after micro-batches of which none was known to be the
  /// last.
  void runLastCollectives(std::string_view program);
  /// Multiplies all that a step's micro-batches add to.
  void scaleSums(double factor);

  /// Writes from the start of a dense view.
  void write(const View &view, std::span<const std::byte> bytes);
  /// Marks the point in the queue after which the input buffer may be
  /// overwritten.
  void releaseBatch();
  /// Uploads the next micro-batch once that point is reached. The copy overlaps
  /// the work that was queued after the mark.
  void writeBatch(const View &view, std::span<const std::byte> bytes);
  void synchronize() { backend->synchronize(); }
  /// Waits for all that is queued, and reads a dense f32 view.
  void read(const View &view, std::span<float> values);
  float readScalar(std::string_view program, std::string_view name);

  /// Null if the program has no such output.
  const Shard *findOutput(std::string_view program,
                          std::string_view name) const;

  /// From now on, waits for each instruction and times it.
  void startProfile() { isProfiling = true; }
  const Profile &profile() const { return costs; }

  /// Times what is queued from now on, and unlike a profile adds no waits.
  void startTrace() { trace.emplace(); }
  std::vector<Span> finishTrace();

private:
  /// The ways in which a launch can run. Each is empty if it is no different
  /// from the way without its last condition.
  struct Forms {
    struct Choice {
      bool startsSums = false, isBesideCollective = false;
    };
    static constexpr Choice all[] = {
        {false, false}, {false, true}, {true, false}, {true, true}};

    Task &operator[](Choice form) {
      return tasks[form.startsSums][form.isBesideCollective];
    }
    const Task &find(Choice form) const {
      const auto &own = tasks[form.startsSums && tasks[1][0]];
      return own[form.isBesideCollective && own[1]];
    }

    Task tasks[2][2];
  };

  /// Consecutive launches that the backend queues as one.
  struct Combined {
    Forms forms;
    size_t length;
    std::string name;
  };

  struct Step {
    const Instruction *instruction;
    schema::MicroBatches microBatches;
    /// Whether it is a launch with a form for beside a collective.
    bool mayLeaveRoom;
    Forms forms;
    /// Empty for an event.
    std::string_view label;
    bool followsPause = false;
    /// If set, it runs this step and the next `length - 1`.
    std::optional<Combined> combined;
    /// As it usually runs, and as it starts its sum.
    std::optional<RowParts> parts, startingParts;
    /// Only for a launch that starts a sum. If it is skipped, `clearSum` runs.
    Tensor sum;
    Task clearSum;

    bool skipsRows(BatchFill fill) const {
      return parts && parts->split.skipsAny(fill);
    }
  };

  void queue(const Step &step, std::string_view program, BatchFill fill,
             Forms::Choice form);
  Tensor resolve(const View &view) const;
  KernelCall resolve(const Launch &launch) const;
  void prepare(Step &step, std::string_view program);
  void prepareLaunch(const Launch &launch, Step &step);
  void combineLaunches(std::span<Step> steps);
  /// Nothing if the backend cannot.
  std::optional<Combined> combine(std::span<Step> run);
  void poisonArena();
  /// The address of a view on the host, once no copy is using it.
  std::byte *awaitHost(const View &view);

  const Plan &plan;
  Mesh mesh;
  int rank;
  std::unique_ptr<Backend> backend;
  std::byte *arena, *host;
  std::map<std::string_view, std::vector<Step>> programs;
  bool isProfiling = false;
  Profile costs;
  std::optional<std::vector<Span>> trace;
};

} // namespace sprun

#endif // SPRUN_EXEC_EXECUTOR_H
