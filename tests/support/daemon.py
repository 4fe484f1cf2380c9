"""The daemon as a process."""

import re
import signal
import subprocess

from prometheus_client.parser import text_string_to_metric_families

from tests.support.commands import COMMAND, ask, obey_permissions
from tests.support.network import http
from tests.support.waiting import wait_for


def samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


class Daemon:
    """`driftline watch`, or `fleet`, as a process, on a free loopback port."""

    def __init__(self, log, arguments, ready=True, prefix=(), command="watch", driftline=COMMAND, **options):
        self.log_path = log
        with log.open("w") as stream:
            command = [*prefix, *driftline, command, "--listen", "127.0.0.1:0", *map(str, arguments)]
            self.process = subprocess.Popen(command, stderr=stream, **{"preexec_fn": obey_permissions, **options})
        if ready:
            self.wait_until_ready()

    def wait_until_ready(self):
        self.url = self.wait(lambda: re.search(r"listening on (http://[\d.:]+)", self.log))[1]
        self.wait(lambda: http(f"{self.url}/readyz")[0] == 200)

    @property
    def log(self):
        return self.log_path.read_text()

    def wait(self, condition, timeout=20):
        def alive_and():
            assert self.process.poll() is None, self.log
            return condition()

        return wait_for(alive_and, lambda: f"the daemon, whose log is:\n{self.log}", timeout)

    def scrape(self):
        return http(f"{self.url}/metrics")[1]

    def metric(self, name, **labels):
        """The sum of the series with these labels."""
        found = [
            s for s in samples(self.scrape()) if s.name == f"driftline_{name}" and labels.items() <= s.labels.items()
        ]
        return sum(sample.value for sample in found) if found else None

    def expect(self, keys, *arguments):
        """Wait until exactly these findings are open."""
        seen = [None]

        def matches():
            ran = seen[0] = ask("status", *arguments)
            return ran.code < 2 and (ran.kinds == keys if isinstance(keys, dict) else set(ran.kinds) == set(keys))

        wait_for(matches, lambda: f"{keys}; last seen: {seen[0].out}{seen[0].err}\nlog:\n{self.log}")
        return seen[0].findings

    def stop(self, how=signal.SIGTERM):
        if self.process.poll() is None:
            self.process.send_signal(how)
        return self.process.wait(timeout=30)
