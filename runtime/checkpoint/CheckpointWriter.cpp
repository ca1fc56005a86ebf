#include "checkpoint/CheckpointWriter.h"

#include "exec/Shards.h"
#include "formats/Safetensors.h"
#include "plan/TrainingContract.h"
#include "support/Hash.h"

#include <ranges>
#include <thread>

namespace sprun {
namespace {

constexpr std::string_view purpose = "the writing of a checkpoint";

Path withSuffix(Path path, std::string_view suffix) { return path += suffix; }

bool isHalfWritten(const Path &path) {
  return path.extension() == ".partial" &&
         path.filename().string().starts_with("step-");
}

/// A folder that is half deleted must not look like a checkpoint.
void discard(const Path &checkpoint) {
  Path partial = withSuffix(checkpoint, ".partial");
  remove_all(partial);
  rename(checkpoint, partial);
  remove_all(partial);
}

/// What a rank saves of a tensor. The ranks that hold the same elements, as all
/// do under ZeRO 0, each take an equal share, or else the first takes all.
Block findShare(const Shard &shard, const Mesh &mesh, int rank, bool isSpread) {
  Block block = mesh.blockOf(shard, rank);
  std::vector<std::string> axes = mesh.replicaAxesOf(shard);
  int64_t replica = mesh.indexOf(rank, axes),
          shares = isSpread ? mesh.groupSize(axes) : 1;
  return narrowBlock(block, block.first + block.count * replica / shares,
                     block.first + block.count * (replica + 1) / shares);
}

/// The block without its padding.
Piece findPiece(const Shard &shard, const Block &block, int rank) {
  const Shape &padded = blockShape(shard);
  auto countBefore = [&](int64_t index) {
    int64_t count = 0;
    for (size_t dim = 0; dim < padded.size(); ++dim) {
      int64_t stride = elementCount(std::span(padded).subspan(dim + 1));
      count += std::min(index / stride, block.extent[dim]) *
               elementCount(std::span(block.extent).subspan(dim + 1));
      if (index / stride >= block.extent[dim])
        break;
      index %= stride;
    }
    return count;
  };
  int64_t first = countBefore(block.first);
  return {rank, block.start, block.extent, first,
          block.count > 0 ? countBefore(block.first + block.count) - first : 0};
}

struct OwnTensor {
  const Parameter *parameter;
  const Shard *shard;
  Block block;
  int64_t count;
};

/// Returns the file's checksum.
std::string writeState(SafetensorsWriter &writer,
                       const std::map<std::string, OwnTensor> &tensors,
                       const WeightSource &source, Executor &executor) {
  Hasher hasher;
  std::vector<float> values;
  size_t index = 0;
  for (const auto &[name, tensor] : tensors) {
    hasher.add(name);
    int64_t done = 0;
    forEachPiece(
        *tensor.shard, tensor.block, [&](const Block &piece, const View &view) {
          values.resize(piece.count);
          executor.read(view, values);
          int64_t count = 0;
          forEachRun(*tensor.shard, piece, [&](Run run) {
            source.checkTrained(
                *tensor.parameter, run.global,
                std::span(values).subspan(run.local, run.count));
            if (run.local != count)
              std::copy_n(&values[run.local], run.count, &values[count]);
            count += run.count;
          });
          values.resize(count);
          hasher.add(std::span<const float>(values));
          writer.write(index, std::exchange(done, done + count), values);
        });
    ++index;
  }
  return formatHash(hasher.finish());
}

} // namespace

int64_t getCheckpointBytes(const Plan &plan) {
  int64_t elements = 0;
  for (const Parameter &parameter : plan.parameters)
    if (!parameter.is_frozen)
      elements += elementCount(parameter.master->global_shape);
  return elements * std::ssize(listSavedStates(plan)) * sizeOf(DType::F32);
}

int64_t getHalfWrittenBytes(const Path &folder) {
  using std::filesystem::directory_iterator;
  int64_t bytes = 0;
  std::error_code error;
  for (const auto &checkpoint : directory_iterator(folder, error))
    if (isHalfWritten(checkpoint))
      for (const auto &file : directory_iterator(checkpoint, error))
        if (uintmax_t size = file.file_size(error); !error)
          bytes += static_cast<int64_t>(size);
  return bytes;
}

void rewindCheckpoints(const Path &folder, int64_t step) {
  if (!is_directory(folder))
    return;
  for (int64_t later : listCheckpoints(folder)) {
    Path path = checkpointPath(folder, later);
    if (step == 0) {
      discard(path);
    } else if (later > step) {
      remove_all(withSuffix(path, ".damaged"));
      rename(path, withSuffix(path, ".damaged"));
    }
  }
  std::vector<Path> paths(std::filesystem::directory_iterator(folder), {});
  for (const Path &path : paths)
    if (isHalfWritten(path))
      remove_all(path);
}

void CheckpointWriter::save(Manifest manifest, SaveSettings where) {
  Working working(world);
  finish();
  Path partial =
      withSuffix(checkpointPath(where.folder, manifest.step), ".partial");
  together(world, purpose, [&] {
    if (world.isRoot())
      create_directories(partial);
  });
  // A signal saves even a run whose ranks have no file system in common.
  bool isSpread = !anyRank(world, !exists(partial), purpose);

  if (world.isRoot())
    manifest.modelChecksum = checksumOf(source.files);
  std::map<std::string, OwnTensor> own;
  for (const Parameter &parameter : plan.parameters) {
    if (parameter.is_frozen)
      continue;
    SavedParameter &saved = manifest.parameters[keyOf(parameter)];
    saved.shape = parameter.master->global_shape;
    for (int rank = 0; rank < world.size(); ++rank) {
      if (rank != world.rank() && !world.isRoot())
        continue;
      Piece piece =
          findPiece(*parameter.master,
                    findShare(*parameter.master, mesh, rank, isSpread), rank);
      if (piece.count == 0)
        continue;
      if (rank == world.rank()) {
        for (const std::string &kind : listSavedStates(plan)) {
          const Shard &state = stateOf(plan, parameter, kind);
          own[stateName(kind, parameter)] = {
              &parameter, &state, findShare(state, mesh, rank, isSpread),
              piece.count};
        }
      }
      if (world.isRoot())
        saved.pieces.push_back(std::move(piece));
    }
  }

  std::shared_ptr<SafetensorsWriter> writer;
  std::string checksum;
  together(world, purpose, [&] {
    if (own.empty())
      return;
    std::vector<TensorSpec> specs;
    specs.reserve(own.size());
    for (const auto &[name, tensor] : own)
      specs.push_back({name, StoredType::F32, {tensor.count}});
    writer = std::make_shared<SafetensorsWriter>(
        partial / rankFileName(world.rank()), std::move(specs));
    checksum = writeState(*writer, own, source, executor);
  });
  std::vector<std::string> checksums = world.allGather(checksum, purpose);
  for (int rank = 0; rank < world.size(); ++rank)
    if (!checksums[rank].empty())
      manifest.checksums[rank] = checksums[rank];

  syncing = std::async(std::launch::async, [writer] {
    if (writer)
      writer->commit();
  });
  if (world.isRoot())
    committing =
        std::async(std::launch::async, [this, manifest = std::move(manifest),
                                        partial, where = std::move(where)] {
          for (const Path &log : where.logs)
            if (exists(log))
              syncPath(log);
          commit(manifest, partial, where);
        });
}

/// A rank's file gets its name once it is synced, so this needs no message.
void CheckpointWriter::commit(const Manifest &manifest, const Path &partial,
                              const SaveSettings &where) const {
  const Path &folder = where.folder;
  using namespace std::chrono_literals;
  writeModelFiles(source.files, partial / modelFolderName);
  for (int rank : std::views::keys(manifest.checksums)) {
    while (!exists(partial / rankFileName(rank))) {
      if (isAbandoned)
        throw failure("{}: never appeared. Checkpoints need a file system that "
                      "all ranks share.",
                      (partial / rankFileName(rank)).string());
      std::this_thread::sleep_for(2ms);
    }
  }
  writeFile(partial / manifestName, encodeManifest(manifest));
  syncPath(partial);
  rename(partial, checkpointPath(folder, manifest.step));
  syncPath(folder);
  for (int64_t step : listCheckpoints(folder) | std::views::drop(where.keep))
    if (step != where.sparedStep)
      discard(checkpointPath(folder, step));
}

void CheckpointWriter::finish() {
  if (!syncing.valid())
    return;
  together(world, purpose, [&] { syncing.get(); });
  together(world, purpose, [&] {
    if (!committing.valid())
      return;
    // A network file system may take a minute to show another host's file.
    if (committing.wait_for(std::chrono::minutes(2)) !=
        std::future_status::ready)
      isAbandoned = true;
    committing.get();
    isAbandoned = false;
  });
}

} // namespace sprun
