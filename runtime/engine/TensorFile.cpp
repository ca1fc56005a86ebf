#include "engine/TensorFile.h"

#include "model/LowRankTerm.h"
#include "model/Nf4Weights.h"
#include "model/Peft.h"

#include <random>

namespace sprun {
namespace {

constexpr std::string_view writingTensors = "the writing of tensors";

/// A few MiB of a tensor.
struct Chunk {
  /// Null on the other ranks.
  SafetensorsWriter *file;
  size_t index;
  const TensorSpec *spec;
  /// In bytes, for a copy.
  Stretch stretch;
};

/// What a rank writes in one go, while the others write theirs.
struct Round {
  std::vector<Chunk> chunks;
  int64_t bytes = 0;
};

/// What the writer needs from the other ranks for a chunk.
struct Gathered {
  std::vector<float> values;
  std::shared_ptr<const LowRankTerm> term;
};

/// Visits each part that a stretch of their tensor has elements of, with those
/// as a stretch of the part, and with the index of their first in `stretch`.
void forEachPart(const Parts &parts, const Stretch &stretch,
                 const std::function<void(const Parameter &, const Stretch &,
                                          int64_t)> &visit) {
  for (const Parameter *part : parts) {
    int64_t first = std::max(stretch.start, part->checkpoint_start);
    int64_t end = std::min(stretch.start + stretch.count,
                           part->checkpoint_start +
                               elementCount(part->master->global_shape));
    if (first < end)
      visit(*part, {stretch.rank, first - part->checkpoint_start, end - first},
            first - stretch.start);
  }
}

void writeTransposed(const Chunk &chunk, std::span<const float> values) {
  const Shape &shape = chunk.spec->shape;
  std::vector<float> row(shape[1]);
  for (int64_t in = 0; in < shape[0]; ++in) {
    for (int64_t out = 0; out < shape[1]; ++out)
      row[out] = values[out * shape[0] + in];
    chunk.file->write(chunk.index, in * shape[1], row);
  }
}

/// `values` are whole experts.
std::vector<float> fuseExperts(const ExpertLayout &layout,
                               std::span<const float> values) {
  std::vector<float> fused(values.size());
  int64_t stride = layout.columnStride();
  for (int64_t first = 0; first < std::ssize(values); first += layout.columns) {
    float *row = &fused[layout.locate(first)];
    for (int64_t column = 0; column < layout.columns; ++column)
      row[column * stride] = values[first + column];
  }
  return fused;
}

class ChunkWriter {
public:
  ChunkWriter(const World &world, const TensorSources &sources)
      : world(world), sources(sources), adapters(findAdapters(sources.plan)) {}

  void split(const TensorFile &file, SafetensorsWriter *own,
             std::vector<Round> &rounds) const {
    constexpr int64_t chunkBytes = 4 << 20;
    for (size_t index = 0; index < file.tensors.size(); ++index) {
      const TensorSpec &spec = file.tensors[index];
      int64_t size = spec.original ? spec.bytes() : elementCount(spec.shape);
      int64_t step = spec.original ? chunkBytes : countChunkElements(spec);
      for (int64_t start = 0; start < size; start += step) {
        if (rounds.empty() || rounds.back().bytes >= chunkBytes)
          rounds.emplace_back();
        int64_t count = std::min(step, size - start);
        rounds.back().chunks.push_back(
            {own, index, &spec, {file.writer, start, count}});
        rounds.back().bytes += count * (spec.bytes() / size);
      }
    }
  }

  /// All ranks call this together.
  Gathered gather(const Chunk &chunk) {
    if (chunk.spec->original)
      return {};
    const Parts &parts = partsOf(*chunk.spec);
    if (!parts.front()->is_frozen)
      return {collect(parts, findSource(chunk))};
    auto found = adapters.find(parts.front()->name);
    if (found == adapters.end())
      return {};
    auto collectAll = [&](const Parts &matrix) {
      return collect(matrix, {chunk.stretch.rank, 0,
                              elementCount(matrix.front()->checkpoint_shape)});
    };
    auto &[tensor, term] = latestTerms[chunk.stretch.rank];
    if (const Adapter &adapter = found->second; tensor != found->first) {
      std::vector<float> down = collectAll(adapter.down);
      term = std::make_shared<LowRankTerm>(
          *parts.front(), adapter, std::move(down), collectAll(adapter.up),
          peft::scaleOf(sources.plan));
      tensor = found->first;
    }
    return {.term = term};
  }

  void write(const Chunk &chunk, Gathered gathered) const {
    const Stretch &stretch = chunk.stretch;
    if (chunk.spec->original) {
      chunk.file->copy(chunk.index, stretch.start, stretch.count);
    } else {
      const Parts &parts = partsOf(*chunk.spec);
      if (sources.weights)
        completeWeights(parts, findSource(chunk), gathered);
      if (const auto &order = originOf(*chunk.spec).order)
        gathered.values = fuseExperts(*order, gathered.values);
      if (parts.front()->is_transposed)
        writeTransposed(chunk, gathered.values);
      else
        chunk.file->write(chunk.index, stretch.start, gathered.values);
    }
    if (sources.weights)
      sources.weights->release();
  }

private:
  const TensorList::Origin &originOf(const TensorSpec &spec) const {
    return sources.list.origins.at(spec.name);
  }
  const Parts &partsOf(const TensorSpec &spec) const {
    return originOf(spec).parts;
  }

  /// A matrix that is stored transposed is never cut, since each of its rows
  /// needs all of the parameter's.
  int64_t countChunkElements(const TensorSpec &spec) const {
    constexpr int64_t usual = 1 << 20;
    if (const auto &order = originOf(spec).order)
      return std::max<int64_t>(usual / order->expertSize(), 1) *
             order->expertSize();
    return partsOf(spec).front()->is_transposed ? elementCount(spec.shape)
                                                : usual;
  }

  /// Where the parts have the chunk's elements.
  Stretch findSource(const Chunk &chunk) const {
    Stretch stretch = chunk.stretch;
    stretch.start += originOf(*chunk.spec).start;
    return stretch;
  }

  std::vector<float> collect(const Parts &parts, const Stretch &stretch) const {
    bool isWanted = world.rank() == stretch.rank;
    std::vector<float> values(isWanted ? stretch.count : 0);
    forEachPart(parts, stretch,
                [&](const Parameter &part, const Stretch &own, int64_t place) {
                  sources.trained(
                      part, own,
                      isWanted ? std::span(values).subspan(place, own.count)
                               : std::span<float>());
                });
    return values;
  }

  /// The device may hold a frozen weight only in bf16, so this reads its
  /// source.
  void completeWeights(const Parts &parts, const Stretch &stretch,
                       Gathered &gathered) const {
    gathered.values.resize(stretch.count);
    forEachPart(parts, stretch,
                [&](const Parameter &part, const Stretch &own, int64_t place) {
                  std::span values =
                      std::span(gathered.values).subspan(place, own.count);
                  if (part.is_frozen)
                    readAsTrained(part, *sources.weights, own.start, values);
                  if (gathered.term)
                    gathered.term->addTo(stretch.start + place, values);
                  sources.weights->checkTrained(part, own.start, values);
                });
  }

  const World &world;
  const TensorSources &sources;
  std::map<std::string, Adapter> adapters;
  /// For each writer, the tensor that it last merged. One gathering of an
  /// adapter serves all the chunks of its tensor.
  std::map<int, std::pair<std::string, std::shared_ptr<const LowRankTerm>>>
      latestTerms;
};

} // namespace

void TensorList::add(const std::string &name, StoredType type,
                     const Parts &parts, const WeightSource *weights) {
  auto list = [&](const std::string &own, const Shape &shape, Origin origin) {
    specs.push_back({own, type, shape});
    origins[own] = std::move(origin);
  };
  const Parameter &first = *parts.front();
  if (!first.experts)
    return list(name, first.checkpoint_shape, {parts});
  ExpertLayout layout =
      weights ? weights->layoutOf(first) : ExpertLayout(first);
  if (layout.names.empty())
    return list(
        name, layout.fusedShape(),
        {parts, 0, layout.isInOrder() ? std::nullopt : std::optional(layout)});
  for (int64_t index = 0; index < layout.experts * layout.parts; ++index)
    list(layout.nameOf(index / layout.parts, index % layout.parts),
         layout.partShape(), {parts, index * layout.partSize()});
}

std::list<SafetensorsWriter> writeTensors(World &world,
                                          std::span<const TensorFile> files,
                                          const TensorSources &sources) {
  Working working(world);
  ChunkWriter writer(world, sources);
  std::list<SafetensorsWriter> ownFiles;
  std::map<int, std::vector<Round>> queues;
  size_t rounds = 0;
  together(world, writingTensors, [&] {
    for (const TensorFile &file : files) {
      SafetensorsWriter *own = nullptr;
      if (file.writer == world.rank())
        own = &ownFiles.emplace_back(
            file.path, std::vector(file.tensors.begin(), file.tensors.end()));
      writer.split(file, own, queues[file.writer]);
      rounds = std::max(rounds, queues[file.writer].size());
    }
  });
  // All writers get their chunks before any writes, so their writes overlap.
  for (size_t round = 0; round < rounds; ++round) {
    std::vector<std::pair<Chunk, Gathered>> own;
    for (const auto &[rank, queue] : queues)
      if (round < queue.size())
        for (const Chunk &chunk : queue[round].chunks)
          if (Gathered gathered = writer.gather(chunk); rank == world.rank())
            own.emplace_back(chunk, std::move(gathered));
    together(world, writingTensors, [&] {
      for (auto &[chunk, gathered] : own)
        writer.write(chunk, std::move(gathered));
      for (SafetensorsWriter &file : ownFiles)
        file.flush();
    });
  }
  return ownFiles;
}

std::vector<int> findRanksSharing(World &world, const Path &folder) {
  Working working(world);
  // Each host may have a folder of its own at that path, so the root leaves a
  // mark. If the job is killed, the next one takes it for a half-written file.
  Path mark =
      folder / fmt::format("mark.{}.partial",
                           broadcastNumber(world, std::random_device()(),
                                           writingTensors));
  together(world, writingTensors, [&] {
    if (world.isRoot())
      writeFile(mark, "");
  });
  std::error_code ignored;
  std::vector<std::string> answers =
      world.allGather(exists(mark, ignored) ? "seen" : "", writingTensors);
  if (world.isRoot())
    remove(mark, ignored);
  std::vector<int> ranks = {0};
  for (int rank = 1; rank < world.size(); ++rank)
    if (!answers[rank].empty())
      ranks.push_back(rank);
  return ranks;
}

} // namespace sprun
