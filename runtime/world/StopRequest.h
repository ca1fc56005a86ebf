// SIGTERM, SIGINT and SIGUSR1, as requests to stop where it is safe.

#ifndef SPRUN_WORLD_STOPREQUEST_H
#define SPRUN_WORLD_STOPREQUEST_H

namespace sprun {

/// A second SIGINT still ends the process.
void listenForStop();
bool isListeningForStop();

/// From now on, the processes that this one starts see its requests too.
void shareStopRequests();

bool isStopRequested();

} // namespace sprun

#endif // SPRUN_WORLD_STOPREQUEST_H
