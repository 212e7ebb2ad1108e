"""What the system says of this process, and tests that need a process to themselves."""

import mmap
import os
import signal
import traceback
import warnings
from pathlib import Path


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def workers():
    """The thread ids of the pool's workers."""
    tasks = Path("/proc/self/task").iterdir()
    return [int(task.name) for task in tasks if (task / "comm").read_text() == "ohai-worker\n"]


def check_in_child(function):
    """Call `function` in a fork, which has no other threads. It must return, and not hang."""
    assert in_child(function) == 0


def in_child(function):
    """The exit status of a fork that calls `function`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Forking beside threads is the point.
        child = os.fork()
    if child == 0:
        try:
            signal.alarm(300)
            function()
            os._exit(0)
        except BaseException:
            os.write(2, traceback.format_exc().encode())
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
