// What a checkpoint holds, and where. docs/checkpoints.md has the format.

#ifndef SPRUN_CHECKPOINT_MANIFEST_H
#define SPRUN_CHECKPOINT_MANIFEST_H

#include "plan/Plan.h"
#include "support/Error.h"
#include "support/Json.h"

#include <array>
#include <map>
#include <set>

namespace sprun {

constexpr std::string_view manifestName = "manifest.json";
/// Holds the config and the tokenizer that an export is to have.
constexpr std::string_view modelFolderName = "model";

/// The elements from `first` on, in row-major order, of a box in a tensor.
struct Piece {
  int rank;
  Shape start, extent;
  int64_t first, count;
};

struct SavedParameter {
  Shape shape;
  std::vector<Piece> pieces;
};

/// What a run has gathered on its way, besides weights and moments.
struct Tally {
  int64_t skippedUpdates = 0, skippedInARow = 0;
  /// The tokens that its answers end with.
  std::set<int32_t> answerEndings;
};

struct Manifest {
  int64_t step = 0;
  Tally tally;
  /// What the run's mathematics depends on.
  Json settings;
  /// Of each rank's tensors, joined in the order of their names.
  std::map<int, std::string> checksums;
  std::map<std::string, SavedParameter> parameters;
  /// Empty for a checkpoint with no model folder.
  std::string modelChecksum;
};

std::string encodeManifest(const Manifest &manifest);

/// Unlike damage, this is no reason to go back to an older checkpoint.
class NewerFormat : public Error {
public:
  explicit NewerFormat(const Error &error) : Error(error) {}
};

Manifest readManifest(const Path &file);

/// A parameter has a tensor of each, named with it as a prefix.
constexpr std::array<std::string_view, 3> stateKinds = {
    "first_moment/", "second_moment/", "weight/"};
/// Where a trained parameter's state of that kind is.
const Shard &stateOf(const Plan &plan, const Parameter &parameter,
                     std::string_view kind);

std::string rankFileName(int rank);
Path checkpointPath(const Path &folder, int64_t step);
/// The steps of the committed checkpoints in `folder`, the newest first.
std::vector<int64_t> listCheckpoints(const Path &folder);

} // namespace sprun

#endif // SPRUN_CHECKPOINT_MANIFEST_H
