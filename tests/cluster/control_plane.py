"""A real API server with etcd and the controllers, on loopback. There is no kubelet, so no pod runs."""

import json
import os
import secrets
import subprocess
from pathlib import Path

from tests.support.files import write
from tests.support.network import free_port
from tests.support.programs import program
from tests.support.waiting import wait_for


class ControlPlane:
    def __init__(self, folder):
        self.folder = Path(folder).absolute()
        self.port, self._etcd, peer = free_port(), f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
        self.kubeconfig, self.authority = self.folder / "kubeconfig", self.folder / "certs/apiserver.crt"
        token = secrets.token_hex()
        settings = {
            "clusters": [
                {
                    "name": "c",
                    "cluster": {
                        "server": f"https://127.0.0.1:{self.port}",
                        "certificate-authority": str(self.authority),
                    },
                }
            ],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "c", "user": "admin"}}],
            "current-context": "test",
        }
        write({"kubeconfig": json.dumps(settings), "tokens": f"{token},admin,1,system:masters\n"}, self.folder)
        subprocess.run([program("openssl"), "genrsa", "-out", self.folder / "key"], check=True, capture_output=True)
        self._processes = {}
        self._start("etcd", data_dir="etcd", listen_client_urls=self._etcd, advertise_client_urls=self._etcd, listen_peer_urls=peer, initial_advertise_peer_urls=peer, initial_cluster=f"default={peer}", unsafe_no_fsync="true")  # fmt: skip
        self.start_server()
        self._start("kube-controller-manager", kubeconfig="kubeconfig", secure_port=0, leader_elect="false", flex_volume_plugin_dir="flex", service_account_private_key_file="key", root_ca_file=self.authority)  # fmt: skip
        wait_for(lambda: self.ask("get", "serviceaccount", "default").returncode == 0, "the controllers", 120)

    def _start(self, name, **flags):
        command = [program(name), *(f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items())]
        with open(self.folder / f"{name}.log", "a") as log:
            self._processes[name] = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)

    def start_server(self):
        self._start(
            "kube-apiserver",
            etcd_servers=self._etcd,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            secure_port=self.port,
            endpoint_reconciler_type="none",
            cert_dir="certs",
            token_auth_file="tokens",
            authorization_mode="RBAC",
            service_cluster_ip_range="10.96.0.0/16",
            service_account_issuer="https://127.0.0.1",
            service_account_key_file="key",
            service_account_signing_key_file="key",
        )
        wait_for(lambda: self.ask("get", "--raw", "/readyz").returncode == 0, "the API server", 120)

    def kill(self, name="kube-apiserver"):
        process = self._processes.pop(name)
        process.kill()
        process.wait()

    @property
    def environment(self):
        return os.environ | {"KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": str(self.folder / "cache")}

    def ask(self, *arguments, text=None):
        command = [program("kubectl"), *map(str, arguments)]
        return subprocess.run(command, input=text or "", capture_output=True, text=True, env=self.environment)

    def kubectl(self, *arguments, text=None):
        done = self.ask(*arguments, text=text)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def close(self):
        for name in list(self._processes):
            self.kill(name)
