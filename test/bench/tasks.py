"""Many tasks in one process, which is started again if it crashes."""

import json
from collections.abc import Callable, Iterator

from bench.processes import FailedError, Process, StalledError
from bench.results import failed, skipped


def run_tasks(
    start: Callable[[list], Process], tasks: list, patience: float
) -> Iterator[dict]:
    """A result for each task, from processes that print a line of JSON for each.

    A crash costs one task. A hang costs the rest too, since each would take long.
    """
    done = 0
    while done < len(tasks):
        result = {}
        try:
            with start(tasks[done:]) as process:
                for line in process.lines(patience):
                    if line.startswith('{"'):
                        done += 1
                        yield (result := json.loads(line))
            if done < len(tasks):
                raise FailedError(process.explain("it ended with no result"))
        except FailedError as error:
            has_hung = isinstance(error, StalledError)
            # A process may report a task's failure itself, and then exit.
            if done < len(tasks) and (has_hung or result.get("status") != "failed"):
                done += 1
                yield failed(error)
            if has_hung:
                yield from (skipped("an earlier case hung") for _ in tasks[done:])
                return
