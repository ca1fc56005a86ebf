#include "world/RollCall.h"

#include "support/Hash.h"
#include "support/Text.h"

#include <fmt/ranges.h>
#include <mpi.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <fstream>
#include <sys/stat.h>
#include <unistd.h>

namespace sprun {
namespace {

using namespace std::chrono_literals;

/// Messages have no bytes, and the job's own have the tag 0.
enum Tag { Call = 1, Here, End, Busy };

constexpr double secondsBetweenLooks = 0.05, secondsToAnswer = 1.5,
                 secondsToEnd = 10;

std::atomic<bool> isLinkBroken = false;

/// The peer may never take it, so nothing waits for that.
void send(Tag tag, int peer) {
  MPI_Request request = MPI_REQUEST_NULL;
  if (MPI_Isend(nullptr, 0, MPI_BYTE, peer, tag, MPI_COMM_WORLD, &request) ==
      MPI_SUCCESS)
    MPI_Request_free(&request);
}

void sendToOthers(Tag tag, int own, size_t size) {
  for (int peer = 0; std::cmp_less(peer, size); ++peer)
    if (peer != own)
      send(tag, peer);
}

/// Returns the sender.
std::optional<int> receive(Tag tag) {
  int hasCome = 0;
  MPI_Status status{};
  MPI_Iprobe(MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &hasCome, &status);
  if (!hasCome)
    return std::nullopt;
  MPI_Recv(nullptr, 0, MPI_BYTE, status.MPI_SOURCE, tag, MPI_COMM_WORLD,
           MPI_STATUS_IGNORE);
  return status.MPI_SOURCE;
}

} // namespace

RollCall::Seat RollCall::Seat::own() {
  Seat seat{.process = ::getpid()};
  ::gethostname(seat.host.data(), seat.host.size() - 1);
  std::string boot;
  struct stat table = {};
  if (std::ifstream("/proc/sys/kernel/random/boot_id") >> boot &&
      ::stat("/proc/self/ns/pid", &table) == 0)
    seat.processTable = hashBytes(
        fmt::format("{} {} {}", seat.host.data(), boot, table.st_ino));
  return seat;
}

std::string RollCall::nameOf(int rank) const {
  return fmt::format("rank {} on {}", rank, printable(seats[rank].host.data()));
}

void RollCall::watch(const Wait &wait) {
  if (wait.stopwatch.seconds() < secondsBetweenLooks ||
      sinceLook.seconds() < secondsBetweenLooks)
    return;
  sinceLook = {};
  // In this order, since a rank that ends the job calls before it exits.
  std::optional<int> dead = findDeadNeighbour();
  takeMessages();
  if (caller || ender)
    leaveReportTo(caller.value_or(ender.value_or(0)), wait);
  if (dead) {
    // mpirun is about to kill the rest, so this only settles who reports.
    awaitAnswers(wait, secondsBetweenLooks);
    giveUp(failure("{} has died. This rank was waiting in {}.", nameOf(*dead),
                   wait.purpose));
  }
  if (isLinkBroken)
    fail(wait, "lost a connection");
  if (options.timeout > 0 &&
      std::min(wait.stopwatch.seconds(), sinceOthersWork.seconds()) >
          options.timeout)
    fail(wait, fmt::format("waited {:g} s (--timeout)", options.timeout));
  noteStop(wait);
}

void RollCall::fail(const Wait &wait, std::string_view reason) {
  awaitAnswers(wait, secondsToAnswer);
  giveUp(failure("{}. This rank {} in {}.", describeSilent(), reason,
                 wait.purpose));
}

void RollCall::showWork() {
  if (sinceLook.seconds() > secondsBetweenLooks) {
    sinceLook = {};
    takeMessages();
  }
  if (options.timeout > 0 && sinceOwnWork.seconds() > options.timeout / 4) {
    sinceOwnWork = {};
    sendToOthers(Busy, ownRank, seats.size());
  }
}

void RollCall::announceEnd(ExitStatus status) {
  lastResort.emplace(secondsToEnd / 4, Error(status, ""));
  sendToOthers(End, ownRank, seats.size());
}

void RollCall::takeMessages() {
  while (std::optional<int> peer = receive(Call)) {
    send(Here, *peer);
    caller = std::min(*peer, caller.value_or(*peer));
  }
  while (std::optional<int> peer = receive(Here))
    hasAnswered[*peer] = true;
  while (std::optional<int> peer = receive(End))
    ender = peer;
  while (receive(Busy))
    sinceOthersWork = {};
}

void RollCall::awaitAnswers(const Wait &wait, double seconds) {
  hasAnswered[ownRank] = true;
  sendToOthers(Call, ownRank, seats.size());
  for (Stopwatch stopwatch; stopwatch.seconds() < seconds;) {
    std::this_thread::sleep_for(1ms);
    takeMessages();
    if (ender)
      leaveReportTo(*ender, wait);
    if (caller && *caller < ownRank)
      leaveReportTo(*caller, wait);
    // A launcher that has seen the same is about to kill this rank.
    if (isLinkBroken && stopwatch.seconds() > secondsBetweenLooks &&
        (std::ranges::count(hasAnswered, false) <= 1 ||
         options.isStopRequested()))
      return;
  }
}

std::optional<int> RollCall::findDeadNeighbour() const {
  for (int rank = 0; rank < std::ssize(seats); ++rank)
    if (const Seat &seat = seats[rank];
        seat.processTable && seat.processTable == seats[ownRank].processTable &&
        ::kill(static_cast<pid_t>(seat.process), 0) != 0 && errno == ESRCH)
      return rank;
  return std::nullopt;
}

std::string RollCall::describeSilent() const {
  constexpr int64_t mostNames = 8;
  std::vector<std::string> names;
  int64_t count = 0;
  for (int rank = 0; rank < std::ssize(hasAnswered); ++rank)
    if (!hasAnswered[rank] && ++count <= mostNames)
      names.push_back(nameOf(rank));
  if (count == 0)
    return "every rank is waiting, so a link between them has failed";
  if (count > mostNames)
    names.push_back(fmt::format("and {} more", count - mostNames));
  return fmt::format("{} {} not answer", fmt::join(names, ", "),
                     count == 1 ? "does" : "do");
}

/// A launcher that sees a rank die on another host names it, and asks the rest
/// to stop just before it kills them. Only they know where the job was.
void RollCall::noteStop(const Wait &wait) {
  constexpr double longWait = 0.2;
  bool speaksForAll = ownRank == 0 || (ownRank == 1 && wait.peer == 0);
  if (!speaksForAll || hasNotedStop || wait.stopwatch.seconds() < longWait ||
      !options.isStopRequested())
    return;
  hasNotedStop = true;
  std::string line = fmt::format(
      "sprun: note: asked to stop while waiting for {} in {}\n",
      wait.peer ? nameOf(*wait.peer) : "the other ranks", wait.purpose);
  std::fputs(line.c_str(), stderr);
}

void RollCall::leaveReportTo(int reporter, const Wait &wait) {
  for (Stopwatch stopwatch; stopwatch.seconds() < secondsToEnd;) {
    std::this_thread::sleep_for(1ms);
    takeMessages();
  }
  giveUp(failure("{} has given up the job. This rank was waiting in {}.",
                 nameOf(reporter), wait.purpose));
}

void RollCall::giveUp(const Error &error) {
  lastResort.emplace(secondsToEnd / 2,
                     failure("{}: {}", nameOf(ownRank), error.what()));
  throw Error(error);
}

} // namespace sprun

/// Open MPI calls this directly when a peer's socket closes, whatever the
/// communicator's error handler. Its own would end the job at once, and blame
/// the rank that noticed.
extern "C" [[gnu::visibility("default")]] void
// NOLINTNEXTLINE(readability-identifier-naming)
ompi_mpi_errors_are_fatal_comm_handler(MPI_Comm *, int *, ...) {
  sprun::isLinkBroken = true;
}
