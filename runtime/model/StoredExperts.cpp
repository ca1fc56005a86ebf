#include "model/StoredExperts.h"

#include "support/Error.h"
#include "support/Text.h"

#include <fmt/ranges.h>

namespace sprun {

std::optional<StoredExperts> StoredExperts::claim(const Parameter &parameter,
                                                  bool wasImported,
                                                  FoundTensors &found) {
  StoredExperts stored(parameter);
  for (const std::string &spelling : listSpellings(parameter, wasImported))
    if (stored.claimFused(spelling, found))
      return stored;
  const std::vector<std::string> &all = parameter.experts->names;
  for (auto first = all.begin(); first != all.end();
       first += stored.layout.parts) {
    std::vector names(first, first + stored.layout.parts);
    if (stored.claimByExpert(names, found))
      return stored;
    std::ranges::transform(names, names.begin(), withoutBasePrefix);
    if (wasImported && stored.claimByExpert(names, found))
      return stored;
  }
  return std::nullopt;
}

bool StoredExperts::claimFused(const std::string &spelling,
                               FoundTensors &found) {
  auto node = found.extract(spelling);
  if (!node)
    return false;
  const FoundTensor &tensor = tensors.emplace_back(node.mapped());
  name = spelling;
  if (tensor.isMxfp4()) {
    fused.isTransposed = false;
  } else if (!fused.isBias) {
    // As in transformers, only the shape tells that a tensor is the transpose
    // of the model's.
    ExpertLayout other = fused;
    other.isTransposed = !fused.isTransposed;
    if (tensor.shape != fused.fusedShape() &&
        tensor.shape == other.fusedShape())
      layout = fused = other;
  }
  checkWeight(name, tensor, tensor.shape, fused.fusedShape());
  return true;
}

bool StoredExperts::claimByExpert(std::vector<std::string> names,
                                  FoundTensors &found) {
  ExpertLayout separate = layout;
  separate.names = std::move(names);
  std::string_view pattern = separate.names.front();
  std::string prefix(pattern.substr(0, pattern.find('*')));
  std::string_view suffix = pattern.substr(prefix.size() + 1);
  auto any = found.lower_bound(prefix);
  while (any != found.end() && any->first.starts_with(prefix) &&
         !any->first.ends_with(suffix))
    ++any;
  if (any == found.end() || !any->first.starts_with(prefix))
    return false;
  Path folder = any->second.file->path().parent_path();
  for (int64_t expert = 0; expert < layout.experts; ++expert) {
    for (int64_t part = 0; part < layout.parts; ++part) {
      std::string own = separate.nameOf(expert, part);
      auto node = found.extract(own);
      if (!node)
        throw badInput("{}: the weights have no tensor {}", folder.string(),
                       printable(own));
      checkWeight(own, node.mapped(), node.mapped().shape, layout.partShape());
      tensors.push_back(node.mapped());
    }
  }
  layout = separate;
  name = layout.nameOf(0, 0);
  return true;
}

void StoredExperts::read(int64_t start, std::span<float> values) const {
  bool isFused = layout.names.empty();
  int64_t run = isFused ? layout.columns : layout.partSize();
  while (!values.empty()) {
    std::span next =
        values.first(std::min(std::ssize(values), run - start % run));
    if (isFused)
      tensors.front().read(fused.locate(start), next, fused.columnStride());
    else
      tensors[start / run].read(start % run, next);
    values = values.subspan(next.size());
    start += std::ssize(next);
  }
}

} // namespace sprun
