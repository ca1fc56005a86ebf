#include "cli/Main.h"

int main(int argc, char **argv) {
  return sprun::runMain("sprun", [&] { return sprun::runCommand(argc, argv); });
}
