"""Connect to the attribution helper: a child process if the daemon has CAP_SYS_ADMIN, or else a separate service."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress

from driftline.collector.attribution.helper import listen
from driftline.collector.attribution.peers import user_at
from driftline.schemas.config import DEFAULT_HELPER_SOCKET, Config
from driftline.schemas.errors import DriftlineError, reason
from driftline.schemas.keys import printable
from driftline.statedir.names import StateDir
from driftline.system.files import closing
from driftline.system.inodes import path_in

_CAP_SYS_ADMIN = 21


def _has_cap_sys_admin() -> bool:
    with open("/proc/self/status", encoding="ascii", errors="replace") as status:
        effective = next(line for line in status if line.startswith("CapEff:"))
    return bool(int(effective.split()[1], 16) >> _CAP_SYS_ADMIN & 1)


class HelperConnector:
    def __init__(self, state: StateDir, config: Config) -> None:
        self._state, self._config = state, config
        self._child: subprocess.Popen[bytes] | None = None
        self._starting = threading.Lock()

    def connect(self) -> socket.socket:
        if not self._config.attribution:
            raise DriftlineError("the config says attribution = false")
        if self._config.attribution_socket is None and _has_cap_sys_admin():
            with self._starting, closing(os.open(self._state.path, os.O_RDONLY | os.O_DIRECTORY)) as folder:
                address = path_in(folder, os.path.basename(self._state.helper_socket))
                self._ensure_child(address)
                return _connected(address)
        address = self._config.attribution_socket or DEFAULT_HELPER_SOCKET
        try:
            return _connected(address)
        except OSError as error:
            prefix = "" if self._config.attribution_socket else "the daemon lacks CAP_SYS_ADMIN, and "
            raise DriftlineError(f"{prefix}no helper answers at {printable(address)}: {reason(error)}") from None

    def _ensure_child(self, address: str) -> None:
        if self._child is None or self._child.poll() is not None:
            self.close()
            with listen(address) as listener:
                self._child = subprocess.Popen(
                    [sys.executable, "-P", "-m", "driftline.collector.attribution.helper", str(listener.fileno())],
                    stdin=subprocess.PIPE,
                    pass_fds=[listener.fileno()],
                    process_group=0,  # Ctrl-C is for the daemon, which then ends it.
                )

    def close(self) -> None:
        if self._child is not None:
            with self._child as child, suppress(FileNotFoundError):
                child.kill()
                os.unlink(self._state.helper_socket)


def _connected(address: str) -> socket.socket:
    with ExitStack() as stack:
        connection = stack.enter_context(socket.socket(socket.AF_UNIX))
        connection.settimeout(0.1)
        connection.connect(address)
        connection.settimeout(None)
        if user_at(connection) not in (0, os.geteuid()):  # The helper's reports decide what is adopted.
            raise DriftlineError(
                f"the process that listens at {printable(address)} runs as neither root nor the daemon's user"
            )
        stack.pop_all()
        return connection
