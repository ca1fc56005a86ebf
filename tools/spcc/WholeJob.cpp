#include "WholeJob.h"

#include "support/Json.h"

#include "llvm/Support/Program.h"

#include <cerrno>
#include <cstring>
#include <unistd.h>

using namespace sprun;

namespace spcc {
namespace {

/// All three programs read the job file, and must see one job in it.
void checkCommandLine(const Arguments &arguments) {
  if (!is_regular_file(Path(arguments.jobFilePath)))
    throw badInput("--train needs --config with a job file that can be read "
                   "more than once");
  for (const auto &[name, setting] : arguments.commandLine)
    if (name != "train" &&
        (findOption(name)->commands != Compile || name == "model" ||
         name == "emit" || name == "add-tokens" || name == "task" ||
         name == "label-names" || arguments.jobFile.contains(name)))
      throw badInput("{}: with --train, set that in {}", setting.origin,
                     arguments.jobFilePath);
}

/// The one beside spcc, or else the one on the PATH.
std::string findProgram(llvm::StringRef name) {
  if (Path beside = executableFolder() / name.str(); exists(beside))
    return beside;
  if (llvm::ErrorOr<std::string> found = llvm::sys::findProgramByName(name))
    return *found;
  throw failure("cannot find {} beside spcc or on the PATH", name.str());
}

} // namespace

WholeJob::WholeJob(const Arguments &arguments, CompileOptions &options) {
  checkCommandLine(arguments);
  const std::string &path = arguments.jobFilePath;
  auto run = readOptions<TrainOptions>(arguments);
  Json job = Json::parse(arguments.jobValues);
  if (!run.out)
    throw badInput("{}: names no folder for the model. Write output_dir.",
                   path);
  if (!run.data && !job.contains("inputs"))
    throw badInput("{}: names no data. Write inputs, or data for records that "
                   "are already tokenized.",
                   path);
  if (!options.plan)
    options.plan.set(defaultPlanPath(path));
  training = {findProgram("sprun"), "train", "--config=" + path};
  if (job.contains("inputs")) {
    std::string store = run.data ? run.data.text() : defaultStorePath(path);
    tokenizing = {findProgram("spdata"), "--config=" + path, "--reuse"};
    if (!run.data)
      for (auto *command : {&tokenizing, &training})
        command->push_back("--data=" + store);
    while (store.ends_with('/'))
      store.pop_back();
    if (!run.evalData && job.value("eval_split", Json(0)) != 0)
      training.push_back("--eval-data=" + store + "-eval");
  }
  if (!run.plan)
    training.push_back(absolute(*options.plan));
}

ExitStatus WholeJob::tokenize() const {
  if (tokenizing.empty())
    return ExitStatus::Done;
  std::string problem;
  int status = llvm::sys::ExecuteAndWait(
      tokenizing.front(), llvm::to_vector_of<llvm::StringRef>(tokenizing),
      /*Env=*/std::nullopt, /*Redirects=*/{}, /*SecondsToWait=*/0,
      /*MemoryLimit=*/0, &problem);
  if (status < 0)
    throw failure("{}: {}", tokenizing.front(), problem);
  return status <= static_cast<int>(ExitStatus::BadInput)
             ? static_cast<ExitStatus>(status)
             : ExitStatus::Failure;
}

void WholeJob::train() const {
  std::vector<char *> words(training.size() + 1);
  std::ranges::transform(training, words.begin(), [](const std::string &word) {
    return const_cast<char *>(word.c_str());
  });
  ::execv(words.front(), words.data());
  throw failure("cannot start {}: {}", training.front(), std::strerror(errno));
}

} // namespace spcc
