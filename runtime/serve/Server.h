// Keeps an engine on all ranks, and answers one client's calls with it.

#ifndef SPRUN_SERVE_SERVER_H
#define SPRUN_SERVE_SERVER_H

#include "serve/CallRecords.h"
#include "serve/Client.h"
#include "serve/SavedEngine.h"
#include "train/LengthWarning.h"
#include "train/ReferenceChoice.h"
#include "train/Schedule.h"

namespace sprun {

/// All ranks make every call together.
class Server {
public:
  /// Opens the weights and any checkpoint, and refuses bad input. It takes no
  /// device. The arguments must outlive this.
  Server(const ServeOptions &options, const Plan &plan, World &world);

  /// Returns when the client closes the engine, and throws if it has gone.
  void run();

private:
  void checkOptions();
  void warnOfMistakes() const;
  /// Says each line once, since the same calls come at every step.
  void notice(std::string_view line);

  /// The reply, which is an error for a call that was refused.
  std::string answer(const Call &call);
  std::string dispatch(const Call &call);
  std::string open(const Call &call) const;
  std::string forward(const Call &call);
  std::string forwardBackward(const Call &call);
  std::string optimStep(const Call &call);

  PackedCall pack(std::shared_ptr<const Dataset> records,
                  const PackingRules &rules);

  const ServeOptions &options;
  const Plan &plan;
  World &world;
  Console console;
  BatchShape shape;
  LengthWarning length;
  std::unique_ptr<WeightSource> weights;
  SavedEngine saved;
  ReferenceChoice reference;
  std::optional<Schedule> schedule;
  RecordRules recordRules;
  PackingRules packingRules;
  std::set<std::string, std::less<>> noticed;
  /// Of the calls of forward_backward since the last update.
  int64_t stepRecords = 0;
  double stepSeconds = 0;
  bool hasUpdated = false;
  /// Last, since its threads read the weights.
  std::optional<Engine> engine;
};

} // namespace sprun

#endif // SPRUN_SERVE_SERVER_H
