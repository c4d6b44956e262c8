"""Starting the command, watching what it writes, and stopping it."""

import contextlib
import os
import signal
import subprocess
import time

from support.command import COMMAND


def _restore_ctrl_c():
    """Undoes the ignoring of SIGINT that a child inherits if the tests run as a background job."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextlib.contextmanager
def running(words, until, program=COMMAND):
    """Starts the command in its own process group, yields it once `until()` holds, then kills the group."""
    with subprocess.Popen(
        [*program, *map(str, words)],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=_restore_ctrl_c,
    ) as child:
        try:
            deadline = time.monotonic() + 200
            while not until():
                assert child.poll() is None, child.stderr.read()
                assert time.monotonic() < deadline
                time.sleep(0.003)
            yield child
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)


def having(folder, pattern, count=1):
    """Returns a condition that holds once `count` paths in `folder` match `pattern`."""

    def enough():
        with contextlib.suppress(FileNotFoundError):  # the run removes folders meanwhile
            return len(list(folder.glob(pattern))) >= count

    return enough


def stop(child, sent, whole_group):
    """Sends a signal and returns the process's stderr, which closes only when every worker has gone too."""
    send = os.killpg if whole_group else os.kill
    send(child.pid, sent)
    return child.communicate(timeout=60)[1]
