#include "spcc/Pipeline/Driver.h"

int main(int argc, char **argv) {
  return sprun::runMain("spcc", [&] {
    std::optional<sprun::Options> options =
        sprun::parseCompilerOptions(argc, argv);
    return options ? spcc::compile(*options) : sprun::ExitStatus::Done;
  });
}
