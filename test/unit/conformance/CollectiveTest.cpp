// Collectives among ranks that are threads of this process. They need three
// GPUs.

#include "Device.h"
#include "ThreadWorld.h"

#include <thread>

namespace sprun {
namespace {

/// Out of order, and without rank 1.
constexpr int group[] = {2, 0, 3};
constexpr int64_t members = std::size(group);

/// Small whole numbers, whose sums are exact in bf16 too.
double valueAt(int64_t member, int64_t index) {
  return static_cast<double>((index * 7 + member * 13) % 41);
}

double sumAt(int64_t index) {
  return valueAt(0, index) + valueAt(1, index) + valueAt(2, index);
}

/// `expected` takes a member and an index.
void check(const Variant &variant, CollectiveKind kind, int64_t sent,
           int64_t received, bool isInPlace,
           const std::function<double(int64_t, int64_t)> &expected) {
  Mailboxes mail;
  auto run = [&](int64_t member) {
    ThreadWorld world(mail, group[member], /*size=*/4);
    Device device(variant.target, world, static_cast<int>(member));
    Values own(sent), wanted(received);
    for (int64_t index = 0; index < sent; ++index)
      own[index] = valueAt(member, index);
    for (int64_t index = 0; index < received; ++index)
      wanted[index] = expected(member, index);
    auto ownBlock = [&](const Tensor &all, int64_t size) -> Tensor {
      int64_t start = size < all.shape[0] ? member * size : 0;
      return {all.data + start * sizeOf(all.dtype), all.dtype, {size}, {1}};
    };
    Tensor send = device.make(variant.dtype, {sent}, own);
    Tensor receive = device.nans(variant.dtype, {received});
    if (isInPlace && received <= sent) {
      receive = ownBlock(send, received);
    } else if (isInPlace) {
      own.insert(own.begin(), member * sent, -1);
      receive = device.make(variant.dtype, {received}, own);
      send = ownBlock(receive, sent);
    }

    Backend &backend = *device.backend;
    backend.connect({{CollectiveGroup{{group, group + members},
                                      kind == CollectiveKind::AllToAll}}});
    Task collective = backend.prepare(
        CollectiveCall{kind, {group, group + members}, send, receive, "a test"},
        Stream::Communication);
    backend.record(0, Stream::Compute);
    backend.wait(0, Stream::Communication);
    collective();
    backend.record(1, Stream::Communication);
    backend.wait(1, Stream::Compute);
    EXPECT_TRUE(device.read(receive) == wanted) << "member " << member;
  };
  std::jthread threads[members];
  for (int64_t member = 0; member < members; ++member)
    threads[member] = std::jthread(run, member);
}

TEST_P(Conformance, AllToAll) {
  check(GetParam(), CollectiveKind::AllToAll, 15, 15, /*isInPlace=*/false,
        [](int64_t member, int64_t i) {
          return valueAt(i / 5, member * 5 + i % 5);
        });
}

TEST_P(Conformance, AllGather) {
  for (bool isInPlace : {false, true})
    check(GetParam(), CollectiveKind::AllGather, 5, 15, isInPlace,
          [](int64_t, int64_t i) { return valueAt(i / 5, i % 5); });
}

TEST_P(Conformance, ReduceScatter) {
  for (int64_t block : {5, 800'001})
    for (bool isInPlace : {false, true})
      check(GetParam(), CollectiveKind::ReduceScatter, members * block, block,
            isInPlace, [=](int64_t member, int64_t i) {
              return sumAt(member * block + i);
            });
}

TEST_P(Conformance, AllReduceOfAnyLength) {
  for (int64_t count : {1, 4, 2'400'001})
    check(GetParam(), CollectiveKind::AllReduce, count, count,
          /*isInPlace=*/true, [](int64_t, int64_t i) { return sumAt(i); });
}

} // namespace
} // namespace sprun
