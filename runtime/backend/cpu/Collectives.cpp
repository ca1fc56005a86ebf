#include "backend/cpu/Collectives.h"

#include <cstring>

namespace sprun::cpu {
namespace {

using Bytes = std::span<std::byte>;

/// A reduction receives this much from all its peers before it sums.
constexpr size_t stagingBytes = 4 << 20;

/// Part `index` of `bytes` cut into parts of `size`; the last may be short or
/// empty.
Bytes partOf(Bytes bytes, size_t index, size_t size) {
  bytes = bytes.subspan(std::min(bytes.size(), index * size));
  return bytes.first(std::min(bytes.size(), size));
}

Bytes bytesOf(const Tensor &tensor) {
  return {tensor.data, static_cast<size_t>(elementCount(tensor.shape) *
                                           sizeOf(tensor.dtype))};
}

class Exchange {
public:
  Exchange(CollectiveCall collective, World &world, Team &team)
      : call(std::move(collective)), world(world), team(team),
        members(call.group.size()),
        self(std::ranges::find(call.group, world.rank()) - call.group.begin()),
        send(bytesOf(call.send)), receive(bytesOf(call.receive)),
        pieceBytes(std::max<size_t>(stagingBytes / members / 64, 1) * 64),
        sends(members - 1), receives(members - 1) {
    team.reserve(static_cast<int64_t>(pieceBytes * members) / team.size() + 1);
  }

  void operator()() {
    switch (call.kind) {
    case CollectiveKind::AllToAll:
      return swapBlocks(send.size() / members, [&](size_t member) {
        return partOf(send, member, send.size() / members);
      });
    case CollectiveKind::AllGather:
      return swapBlocks(send.size(), [&](size_t) { return send; });
    case CollectiveKind::ReduceScatter:
      return reduceScatter(receive.size(), receive);
    case CollectiveKind::AllReduce:
      return allReduce();
    }
  }

private:
  template <typename Send, typename Receive>
  void exchange(Send outgoing, Receive incoming) {
    // Each rank starts with the next one, so that none is everyone's first.
    for (size_t step = 1; step < members; ++step) {
      size_t to = (self + step) % members;
      size_t from = (self + members - step) % members;
      sends[step - 1] = {call.group[to], outgoing(to)};
      receives[step - 1] = {call.group[from], incoming(from)};
    }
    world.exchange(sends, receives, call.purpose);
  }

  /// Sends each member `outgoing(member)`, and receives a block from each.
  template <typename Send>
  void swapBlocks(size_t blockBytes, Send outgoing) {
    auto incoming = [&](size_t member) {
      return partOf(receive, member, blockBytes);
    };
    if (Bytes own = outgoing(self); own.data() != incoming(self).data())
      std::memcpy(incoming(self).data(), own.data(), own.size());
    exchange(outgoing, incoming);
  }

  void reduceScatter(size_t blockBytes, Bytes result) {
    Bytes staging(team.scratch<std::byte>(0), pieceBytes * members);
    for (size_t piece = 0; piece * pieceBytes < blockBytes; ++piece) {
      Bytes sums = partOf(result, piece, pieceBytes);
      auto outgoing = [&](size_t member) {
        return partOf(partOf(send, member, blockBytes), piece, pieceBytes);
      };
      auto term = [&](size_t member) {
        return member == self
                   ? outgoing(self)
                   : partOf(staging, member, pieceBytes).first(sums.size());
      };
      exchange(outgoing, term);
      if (call.send.dtype == DType::F32)
        sum<float>(term, sums);
      else
        sum<BFloat16>(term, sums);
    }
  }

  template <typename T, typename Term>
  void sum(Term term, Bytes result) const {
    constexpr int64_t run = 2048;
    auto count = static_cast<int64_t>(result.size() / sizeof(T));
    team.forEach((count + run - 1) / run, [&](int64_t index) {
      int64_t start = index * run, length = std::min(run, count - start);
      float sums[run] = {};
      for (size_t member = 0; member < members; ++member) {
        const T *values = reinterpret_cast<T *>(term(member).data()) + start;
#pragma omp simd
        for (int64_t at = 0; at < length; ++at)
          sums[at] += static_cast<float>(values[at]);
      }
      T *to = reinterpret_cast<T *>(result.data()) + start;
#pragma omp simd
      for (int64_t at = 0; at < length; ++at)
        to[at] = T(sums[at]);
    });
  }

  void allReduce() {
    size_t size = sizeOf(call.send.dtype);
    size_t blockBytes = (send.size() / size + members - 1) / members * size;
    Bytes own = partOf(receive, self, blockBytes);
    reduceScatter(blockBytes, own);
    swapBlocks(blockBytes, [&](size_t) { return own; });
  }

  CollectiveCall call;
  World &world;
  Team &team;
  size_t members, self;
  Bytes send, receive;
  size_t pieceBytes;
  std::vector<Outgoing> sends;
  std::vector<Incoming> receives;
};

} // namespace

Task prepareCollective(CollectiveCall call, World &world, Team &team) {
  return Exchange(std::move(call), world, team);
}

} // namespace sprun::cpu
