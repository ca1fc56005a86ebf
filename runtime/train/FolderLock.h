// Keeps two commands from writing one folder. spdata takes the same lock.

#ifndef SPRUN_TRAIN_FOLDERLOCK_H
#define SPRUN_TRAIN_FOLDERLOCK_H

#include "support/Files.h"
#include "support/Notify.h"

#include <vector>

namespace sprun {

/// Another command may have written the folder just before, so a check of what
/// it holds counts only if it is made while this lives.
class FolderLock {
public:
  /// Creates the folder, and removes the files that a killed command left half
  /// written. Refuses a folder that stays locked for some seconds.
  FolderLock(const Path &folder, const Notify &notify);
  FolderLock(const FolderLock &) = delete;
  FolderLock &operator=(const FolderLock &) = delete;
  /// Leaves no trace: a folder that it created goes too, if it is still empty.
  ~FolderLock();

private:
  bool tryToTake(const Notify &notify);

  Path folder, file;
  /// The innermost first.
  std::vector<Path> created;
  int descriptor = -1;
};

} // namespace sprun

#endif // SPRUN_TRAIN_FOLDERLOCK_H
