"""Tell when another process has ended, even if its pid has been reused since."""

import os
import select


class ExitWatch:
    def __init__(self, pid: int) -> None:
        self._poll = select.poll()
        try:
            self._descriptor = os.pidfd_open(pid)
        except OSError:
            self._descriptor = -1
        else:
            self._poll.register(self._descriptor, select.POLLIN)

    def has_exited(self) -> bool:
        return self._descriptor < 0 or bool(self._poll.poll(0))

    def __del__(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
