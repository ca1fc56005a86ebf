// FlashMask against attention under a dense mask.

#include "Device.h"
#include "plan/TrainingContract.h"
#include "schema/KernelLayout.h"

namespace sprun {
namespace {

using Bounds = std::array<int64_t, maskPlanes>;
using MaskRule = std::function<Bounds(int64_t row, int64_t key)>;

constexpr int64_t rows = 2, length = 203, heads = 4, kvHeads = 3;
constexpr double scale = 0.3;
/// Query head 2 is padding, and no query reads KV head 1.
constexpr int64_t kvHeadOf[heads] = {0, 2, -1, 0};

struct Reference {
  Reference(const Array &q, const Array &k, const Array &v, const Array &dout,
            const MaskRule &rule)
      : q(q), k(k), v(v), dout(dout), size(q.shape[3]), out(q.values.size()),
        dq(out), dk(k.values.size()), dv(dk) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t query = 0; query < length; ++query) {
        std::vector<int64_t> keys;
        for (int64_t key = 0; key < length; ++key)
          if (auto [causal, a, b, c, d] = rule(row, key);
              (!causal || query >= key) && (query < a || query >= b) &&
              (query < c || query >= d))
            keys.push_back(row * length + key);
        for (int64_t head = 0; head < heads; ++head)
          if (kvHeadOf[head] >= 0)
            attend(((row * length + query) * heads + head) * size,
                   kvHeadOf[head], keys);
      }
    }
  }

  double dot(const Values &a, int64_t i, const Values &b, int64_t j) const {
    return std::inner_product(&a[i], &a[i] + size, &b[j], 0.0);
  }

  void addTo(Values &sum, int64_t i, double factor, const Array &x,
             int64_t j) const {
    for (int64_t d = 0; d < size; ++d)
      sum[i + d] += factor * x[j + d];
  }

  void attend(int64_t i, int64_t kvHead, std::vector<int64_t> keys) {
    double total = 0;
    for (int64_t &j : keys) {
      j = (j * kvHeads + kvHead) * size;
      total += std::exp(scale * dot(q.values, i, k.values, j));
    }
    auto weight = [&](int64_t j) {
      return std::exp(scale * dot(q.values, i, k.values, j)) / total;
    };
    for (int64_t j : keys)
      addTo(out, i, weight(j), v, j);
    double delta = dot(dout.values, i, out, i);
    for (int64_t j : keys) {
      double p = weight(j);
      double ds = scale * p * (dot(dout.values, i, v.values, j) - delta);
      addTo(dv, j, p, dout, i);
      addTo(dq, i, ds, k, j);
      addTo(dk, j, ds, q, i);
    }
  }

  const Array &q, &k, &v, &dout;
  int64_t size;
  Values out, dq, dk, dv;
};

void checkAttention(Device &device, DType dtype, int64_t headSize,
                    const MaskRule &rule) {
  Values bounds;
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t plane = 0; plane < maskPlanes; ++plane)
      for (int64_t key = 0; key < length; ++key)
        bounds.push_back(static_cast<double>(rule(row, key)[plane]));
  Array mask = device.make(DType::I32, {rows, maskPlanes, length}, bounds);
  Array tiles =
      device.nans(DType::I32, {rows, maskTileCount(length), maskTileFields});
  device.launch("mask_tiles", {{"mask", mask}, {"tiles", tiles}});

  const Shape wide = {rows, length, heads, headSize};
  const Shape narrow = {rows, length, kvHeads, headSize};
  Array q = device.random(dtype, wide, 2), dout = device.random(dtype, wide);
  Array k = device.random(dtype, narrow), v = device.random(dtype, narrow, 4);
  AttentionWorkspace workspace{rows,    length,   heads,
                               kvHeads, headSize, sizeOf(dtype)};
  decltype(KernelCall::tensors) call = {
      {"q", q},
      {"k", k},
      {"v", v},
      {"kv_heads", device.ints(Values(kvHeadOf, kvHeadOf + heads))},
      {"mask", mask},
      {"tiles", tiles},
      {"out", device.nans(dtype, wide)},
      {"lse", device.nans(DType::F32, {rows, heads, length})},
      {"workspace", device.nans(DType::F32, {workspace.forward()})}};
  device.launch("flash_mask", call, {{"scale", scale}});
  call["workspace"] = device.nans(DType::F32, {workspace.backward()});
  call.insert({{"dout", dout},
               {"dq", device.nans(dtype, wide)},
               {"dk", device.nans(dtype, narrow)},
               {"dv", device.nans(dtype, narrow)}});
  device.launch("flash_mask_grad", call, {{"scale", scale}});

  Reference reference(q, k, v, dout, rule);
  device.expectNear(call["out"], reference.out);
  device.expectNear(call["dq"], reference.dq);
  device.expectNear(call["dk"], reference.dk);
  device.expectNear(call["dv"], reference.dv);
}

/// The document that holds `key`. Each row has other documents.
std::pair<int64_t, int64_t> documentOf(int64_t row, int64_t key) {
  const int64_t ends[rows][4] = {{0, 64, 65, length}, {0, 3, 150, length}};
  const int64_t *end = std::ranges::upper_bound(ends[row], key);
  return {end[-1], *end};
}

TEST_P(Conformance, AttentionInCausalDocuments) {
  for (int64_t headSize : {2, 22, 64, 80})
    checkAttention(device, dtype, headSize, [](int64_t row, int64_t key) {
      return Bounds{1, documentOf(row, key).second, length, length, length};
    });
}

TEST_P(Conformance, AttentionInBidirectionalDocuments) {
  checkAttention(device, dtype, 16, [](int64_t row, int64_t key) {
    auto [start, end] = documentOf(row, key);
    return Bounds{0, end, length, 0, start};
  });
}

TEST_P(Conformance, AttentionInAWindowWithGlobalKeys) {
  checkAttention(device, dtype, 16, [](int64_t, int64_t key) {
    return Bounds{1, key < 5 ? length : std::min(length, key + 20), length, 0,
                  0};
  });
}

TEST_P(Conformance, AttentionWithQueriesThatSeeNothing) {
  checkAttention(device, dtype, 16, [](int64_t row, int64_t) {
    return row == 0 ? Bounds{0, 60, 130, 200, length}
                    : Bounds{1, 0, length, 0, 0};
  });
}

TEST_P(Conformance, AttentionUnderRandomBounds) {
  // Bounds that change every key make partial tiles; every 64, whole ones too.
  for (uint64_t seed = 0; seed < 8; ++seed) {
    Random random(seed);
    int64_t run = seed == 0 ? 1 : attentionTile;
    checkAttention(device, dtype, 8, [&](int64_t row, int64_t key) {
      Bounds bounds;
      for (int64_t plane = 0; plane < maskPlanes; ++plane)
        bounds[plane] = static_cast<int64_t>(
            random.fork(row * length + key / run).bits(plane) %
            (plane == Causal ? 2 : length + 1));
      std::sort(&bounds[FirstStart], &bounds[FirstEnd] + 1);
      std::sort(&bounds[SecondStart], &bounds[SecondEnd] + 1);
      return bounds;
    });
  }
}

} // namespace
} // namespace sprun
