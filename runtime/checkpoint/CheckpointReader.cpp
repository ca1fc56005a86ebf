#include "checkpoint/CheckpointReader.h"

#include "checkpoint/Safetensors.h"
#include "exec/Shards.h"
#include "plan/TrainingContract.h"
#include "support/Hash.h"
#include "support/Text.h"

namespace sprun {
namespace {

constexpr std::string_view purpose = "the reading of a checkpoint";

void verifyFile(const Path &path, std::string_view checksum) {
  SafetensorsFile file(path);
  Hasher hasher;
  for (const auto &[name, tensor] : file.tensors()) {
    hasher.add(name);
    hasher.add(tensor.bytes);
    file.releasePages();
    if (tensor.dtype != "F32")
      throw badInput("{}: {} is not f32", path.string(), printable(name));
  }
  if (formatHash(hasher.finish()) != checksum)
    throw badInput("{}: does not match its checksum", path.string());
}

/// The part of a piece that follows on from a row-major index of the tensor.
/// It is empty if the piece does not have that element.
Run findRun(const Piece &piece, const Shape &shape, int64_t global) {
  int64_t local = 0, stride = 1, rest = global, count = 1;
  bool followsOn = true;
  for (size_t dim = shape.size(); dim-- > 0; rest /= shape[dim]) {
    int64_t index = rest % shape[dim] - piece.start[dim];
    if (index < 0 || index >= piece.extent[dim])
      return {};
    local += index * stride;
    stride *= piece.extent[dim];
    if (followsOn)
      count = stride - local;
    followsOn &= piece.extent[dim] == shape[dim];
  }
  local -= piece.first;
  if (local < 0 || local >= piece.count)
    return {};
  return {global, local, std::min(count, piece.count - local)};
}

class StateReader {
public:
  explicit StateReader(const Checkpoint &checkpoint)
      : folder(checkpoint.folder) {}

  void read(const std::string &name, const SavedParameter &saved, int64_t start,
            std::span<float> values) {
    const std::vector<Piece> &pieces = saved.pieces;
    for (size_t misses = 0; !values.empty();) {
      if (misses == pieces.size())
        throw badInput("{}: lacks a part of {}", folder.string(),
                       printable(name));
      const Piece &piece = pieces[latest % pieces.size()];
      Run run = findRun(piece, saved.shape, start);
      if (run.count == 0) {
        ++misses;
        ++latest;
        continue;
      }
      int64_t count = std::min(run.count, std::ssize(values));
      open(name, piece).read(run.local, values.first(count));
      values = values.subspan(count);
      start += count;
      misses = 0;
    }
  }

  void releasePages() const {
    for (const auto &[rank, file] : files)
      file.releasePages();
  }

private:
  const StoredTensor &open(const std::string &name, const Piece &piece) {
    auto file = files.find(piece.rank);
    if (file == files.end())
      file = files.emplace(piece.rank, folder / rankFileName(piece.rank)).first;
    const auto &tensors = file->second.tensors();
    auto found = tensors.find(name);
    if (found == tensors.end() || found->second.shape != Shape{piece.count})
      throw badInput("{}: lacks {}", file->second.path().string(),
                     printable(name));
    return found->second;
  }

  Path folder;
  std::map<int, SafetensorsFile> files;
  /// The next run is nearly always in the same piece, or the one after.
  size_t latest = 0;
};

} // namespace

std::optional<Checkpoint>
findCheckpoint(const Path &folder, World &world,
               const std::function<void(std::string_view)> &onDamage) {
  std::vector<int64_t> steps;
  together(world, purpose, [&] {
    if (world.isRoot())
      steps = listCheckpoints(folder);
  });
  steps.resize(broadcastNumber(world, std::ssize(steps), purpose));
  if (steps.empty())
    return std::nullopt;
  broadcastBytes(world, std::as_writable_bytes(std::span(steps)), purpose);

  for (int64_t step : steps) {
    Checkpoint checkpoint{checkpointPath(folder, step)};
    bool isNewer = false;
    try {
      together(world, purpose, [&] {
        try {
          checkpoint.manifest = readManifest(checkpoint.folder / manifestName);
        } catch (const NewerFormat &) {
          isNewer = true;
          throw;
        }
        if (checkpoint.manifest.step != step)
          throw badInput("{}: is of step {}", checkpoint.folder.string(),
                         checkpoint.manifest.step);
        for (const auto &[rank, checksum] : checkpoint.manifest.checksums)
          if (static_cast<unsigned>(rank) % world.size() ==
              static_cast<unsigned>(world.rank()))
            verifyFile(checkpoint.folder / rankFileName(rank), checksum);
      });
      return checkpoint;
    } catch (const SharedError &error) {
      if (broadcastNumber(world, isNewer, purpose))
        throw;
      onDamage(fmt::format("the checkpoint of step {} is damaged: {}", step,
                           error.what()));
    }
  }
  throw SharedError(badInput(
      "{}: every checkpoint is damaged. To start again, give --overwrite in "
      "place of --resume.",
      folder.string()));
}

void checkParameters(const Checkpoint &checkpoint, const Plan &plan) {
  const auto &saved = checkpoint.manifest.parameters;
  size_t trained = 0;
  for (const Parameter &parameter : plan.parameters) {
    if (parameter.is_frozen)
      continue;
    ++trained;
    auto found = saved.find(keyOf(parameter));
    if (found == saved.end() ||
        found->second.shape != parameter.master->global_shape)
      throw SharedError(
          badInput("{}: is of another model, and has no {} of the plan's shape",
                   checkpoint.folder.string(), printable(parameter.name)));
  }
  if (trained != saved.size())
    throw SharedError(badInput("{}: is of another model, with more parameters",
                               checkpoint.folder.string()));
}

void restoreCheckpoint(const Checkpoint &checkpoint, const Plan &plan,
                       Executor &executor, World &world) {
  together(world, purpose, [&] {
    Mesh mesh(plan);
    StateReader reader(checkpoint);
    for (const Parameter &parameter : plan.parameters) {
      if (parameter.is_frozen)
        continue;
      std::string key = keyOf(parameter);
      const SavedParameter &saved = checkpoint.manifest.parameters.at(key);
      for (std::string_view kind : stateKinds) {
        std::string name = std::string(kind) + key;
        fillShard(stateOf(plan, parameter, kind), mesh, executor, world.rank(),
                  [&](int64_t start, std::span<float> values) {
                    reader.read(name, saved, start, values);
                  });
      }
      reader.releasePages();
    }
  });
  executor.run(programs::loadWeights);
}

} // namespace sprun
