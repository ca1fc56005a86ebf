#include "ModulePatterns.h"

#include "support/Text.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

#include <regex>

using namespace mlir;

namespace spcc::graph {
namespace {

StringRef getModule(StringRef path) {
  return path.contains('.') ? path.rsplit('.').first : "";
}

using ParameterTest = std::function<bool(CheckpointAttr)>;

std::optional<ParameterKeys>
matchEach(ArrayRef<std::string> patterns, ArrayRef<ParameterOp> candidates,
          Location loc, StringRef complaint,
          function_ref<ParameterTest(const std::string &)> makeTest,
          bool namesParameters = false) {
  ParameterKeys chosen;
  for (const std::string &pattern : patterns) {
    ParameterTest matches = makeTest(pattern);
    llvm::SetVector<StringRef> known;
    bool isUsed = false;
    for (ParameterOp op : candidates) {
      StringRef name = op.getCheckpoint().getName();
      StringRef module = namesParameters ? name : getModule(name);
      known.insert(module.substr(module.rfind('.') + 1));
      if (matches(op.getCheckpoint())) {
        chosen.insert(op.getCheckpoint().getKey());
        isUsed = true;
      }
    }
    if (!isUsed) {
      emitError(loc) << complaint << " '" << sprun::printable(pattern)
                     << "'. The model has "
                     << (known.empty() ? "none" : llvm::join(known, ", "))
                     << ".";
      return std::nullopt;
    }
  }
  return chosen;
}

ParameterTest makeTargetTest(const std::string &pattern) {
  if (pattern == "all-linear")
    return [](CheckpointAttr) { return true; };
  if (pattern.find_first_of("*+?|()[]\\^$") == std::string::npos)
    return [end = "." + pattern](CheckpointAttr stored) {
      return ("." + getModule(stored.getName())).str().ends_with(end);
    };
  return [expression = std::regex(pattern)](CheckpointAttr stored) {
    return std::regex_match(getModule(stored.getName()).str(), expression);
  };
}

ParameterTest makeModuleTest(const std::string &pattern) {
  auto isHeld = [pattern](Attribute name) {
    for (StringRef module = getModule(cast<StringAttr>(name)); !module.empty();
         module = getModule(module))
      if (module.ends_with(pattern))
        return true;
    return false;
  };
  return [isHeld](CheckpointAttr stored) {
    return isHeld(stored.getName()) ||
           (stored.getAliases() && llvm::any_of(stored.getAliases(), isHeld));
  };
}

} // namespace

std::optional<ParameterKeys> matchTargets(ArrayRef<std::string> patterns,
                                          ArrayRef<ParameterOp> candidates,
                                          bool hasExperts, Location loc) {
  try {
    return matchEach(
        patterns, candidates, loc,
        (Twine("--lora-targets: ") +
         (hasExperts ? "experts take --lora-parameters; routers, " : "") +
         "embeddings and heads take "
         "--train-modules, and no other linear layer matches")
            .str(),
        makeTargetTest);
  } catch (const std::regex_error &error) {
    emitError(loc) << "--lora-targets: is no regular expression: "
                   << error.what();
    return std::nullopt;
  }
}

std::optional<ParameterKeys> matchParameters(ArrayRef<std::string> patterns,
                                             ArrayRef<ParameterOp> candidates,
                                             Location loc) {
  auto makeTest = [](const std::string &pattern) -> ParameterTest {
    return [end = "." + pattern](CheckpointAttr stored) {
      return ("." + stored.getName().str()).ends_with(end);
    };
  };
  return matchEach(patterns, candidates, loc,
                   "--lora-parameters: no matrix of experts matches", makeTest,
                   /*namesParameters=*/true);
}

std::optional<ParameterKeys> matchModules(ArrayRef<std::string> patterns,
                                          ArrayRef<ParameterOp> candidates,
                                          Location loc) {
  return matchEach(patterns, candidates, loc,
                   "--train-modules: no module matches", makeModuleTest);
}

} // namespace spcc::graph
