"""A real control plane on loopback. It has no kubelets: a test plays them, with `run_pod` and `finish_pod`."""

import json
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from . import chart, versions
from .client import ApiError, Client, Json, path_of
from .etcd import Etcd
from .processes import CRDS, Process, free_port, program
from .waiting import eventually

ALL_DRA_GATES = {
    "DRAConsumableCapacity": True,
    "DRADeviceBindingConditions": True,
    "DRADeviceTaints": True,
    "DRAExtendedResource": True,
    "DRAPartitionableDevices": True,
}
DEFAULT_CONTROLLERS = ("resourceclaim-controller", "garbage-collector-controller")

_REGISTRY = b"/registry/"
_NAMESPACES = b"/registry/namespaces/"
_START_SECONDS = 120


@dataclass
class Options:
    feature_gates: Mapping[str, bool] = field(default_factory=lambda: dict(ALL_DRA_GATES))
    # Such as {"resource.k8s.io/v1": False, "resource.k8s.io/v1beta1": True}.
    runtime_config: Mapping[str, bool] = field(default_factory=lambda: {"resource.k8s.io/v1alpha3": True})
    apiserver_flags: Sequence[str] = ()
    install_crds: bool = True
    # The chart's service accounts and their roles. Without them, berth runs as the administrator.
    install_accounts: bool = True
    # Gives pods their accounts' tokens. It needs the controllers that make accounts and publish the authority.
    admit_service_accounts: bool = False
    # The API server's. None for any that is free.
    port: int | None = None


def _switches(flag: str, values: Mapping[str, bool]) -> list[str]:
    return [f"--{flag}={name}={str(on).lower()}" for name, on in values.items()]


class Cluster(Client):
    """etcd and kube-apiserver, and an administrator's client for them. `with` starts them and stops everything."""

    def __init__(self, options: Options | None = None) -> None:
        self.options = options or Options()
        self.dir = Path(tempfile.mkdtemp(prefix="berth-test-"))
        super().__init__(self.options.port or free_port(), self.dir / "certs/apiserver.crt", secrets.token_hex(16))
        self.url = f"https://127.0.0.1:{self.port}"
        self.kubeconfig = self.dir / "kubeconfig"
        # What `spawn` has started since the last `reset`.
        self.spawned: list[Process] = []
        self._servers: list[Process] = []

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.disconnect()
        for process in reversed(self._servers + self.spawned):
            process.kill()
        shutil.rmtree(self.dir)

    def reset(self) -> None:
        """Stops what was spawned and removes every object made since the start, finalizers or not."""
        while self.spawned:
            process = self.spawned.pop()
            process.kill()
            process.log_path.unlink(missing_ok=True)
        if not self.etcd.process.running:
            self.start_etcd()
        if not self.apiserver.running:
            self.start_apiserver()
        # Going through etcd takes milliseconds, whatever the kinds; the API server follows through its watches.
        self.etcd.delete([key for key in self.etcd.read(_REGISTRY, keys_only=True) if key not in self._first_keys])
        for key, value in self._first_namespaces.items() - self.etcd.read(_NAMESPACES).items():
            self.etcd.put(key, value)

    def start_apiserver(self) -> None:
        """Starts it again after `apiserver.kill()`, on the same port and with the same objects."""
        self.apiserver = Process(self._apiserver_command(), self.dir / "kube-apiserver.log")
        self._servers.append(self.apiserver)
        eventually(self._is_ready, timeout=_START_SECONDS)

    def start_etcd(self) -> None:
        """Starts it again after `etcd.process.kill()`."""
        self.etcd.start()
        self._servers.append(self.etcd.process)
        eventually(self.etcd.answers, timeout=_START_SECONDS)

    def restart_apiserver(self) -> None:
        self.apiserver.kill()
        self.start_apiserver()

    def install_crds(self) -> None:
        self.kubectl("create", "--validate=false", "-f", CRDS)
        eventually(self._crds_are_established)

    def spawn(self, name: str, command: Sequence[object], env: Mapping[str, str] | None = None) -> Process:
        """Runs a program until the next `reset`. A test that fails shows its log."""
        process = Process(command, self.dir / f"{name}-{len(self.spawned)}.log", env)
        self.spawned.append(process)
        return process

    def start_controller_manager(self, controllers: Sequence[str] = DEFAULT_CONTROLLERS) -> Process:
        """By default it makes claims from templates, deallocates unused claims and collects garbage."""
        flags = ["--leader-elect=false", f"--controllers={','.join(controllers)}", "--kube-api-qps=1000"]
        return self._start_component("kube-controller-manager", [f"--kubeconfig={self.kubeconfig}", *flags])

    def start_kube_scheduler(self, scheduler_name: str = "default-scheduler", **settings: object) -> Process:
        """The stock scheduler, without its client's rate limit. `settings` go into its configuration file."""
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            "clientConnection": {"kubeconfig": str(self.kubeconfig), "qps": 10_000, "burst": 10_000},
            "profiles": [{"schedulerName": scheduler_name}],
        }
        config_file = self.dir / f"kube-scheduler-{scheduler_name}.json"
        config_file.write_text(json.dumps(config | settings))
        return self._start_component("kube-scheduler", [f"--config={config_file}"])

    def kubectl_command(self) -> list[str]:
        return [program("kubectl"), f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.dir / 'cache'}"]

    def kubectl(self, *args: object, stdin: str | None = None) -> str:
        """Its output. Fails with its error message."""
        command = [*self.kubectl_command(), *map(str, args)]
        done = subprocess.run(command, input=stdin, text=True, capture_output=True, timeout=120)
        if done.returncode != 0:
            versions.skip_if_unserved(done.stderr)
            raise AssertionError(f"kubectl {args[0]} failed: {done.stderr}")
        return done.stdout

    def kubeconfig_for(self, user: Json | None = None, **cluster: object) -> Json:
        """A kubeconfig with other credentials, or with other fields in its cluster entry."""
        entry = {"server": self.url, "certificate-authority": str(self.ca_file)} | cluster
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": entry}],
            "users": [{"name": "test", "user": {"token": self.token} if user is None else user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }

    def kubeconfig_of(self, account: str) -> Path:
        """For "berth-scheduler" or "berth-agent", with no more than the permissions that the chart gives it."""
        if not self.options.install_accounts:
            return self.kubeconfig
        file = self.dir / f"{account}.kubeconfig"
        if not file.exists():
            path = path_of("ServiceAccount", f"{account}/token", chart.ACCOUNTS_NAMESPACE)
            token = self.request("POST", path, {"spec": {"expirationSeconds": 24 * 3600}})["status"]["token"]
            file.write_text(json.dumps(self.kubeconfig_for({"token": token})))
        return file

    def bindings(self) -> dict[str, str]:
        """The node of every pod that has one, by the pod's name."""
        bound = self.items("Pod", fieldSelector="spec.nodeName!=")
        return {pod["metadata"]["name"]: pod["spec"]["nodeName"] for pod in bound}

    def scheduled_condition(self, pod: str, namespace: str = "default") -> Json:
        """The pod's PodScheduled condition, or an empty one."""
        conditions: list[Json] = self.get("Pod", pod, namespace)["status"].get("conditions", [])
        return next((each for each in conditions if each["type"] == "PodScheduled"), {})

    def run_pod(self, name: str, namespace: str = "default") -> None:
        self.patch("Pod", f"{name}/status", {"status": {"phase": "Running"}}, namespace)

    def finish_pod(self, name: str, phase: str = "Succeeded", namespace: str = "default") -> None:
        self.patch("Pod", f"{name}/status", {"status": {"phase": phase}}, namespace)

    def _start(self) -> None:
        self.etcd = Etcd(self.dir)
        self._servers.append(self.etcd.process)
        make_key = ["openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", str(self.dir / "sa.key")]
        subprocess.run(make_key, check=True)
        (self.dir / "tokens.csv").write_text(f"{self.token},tester,tester,system:masters\n")
        self.kubeconfig.write_text(json.dumps(self.kubeconfig_for()))
        self.start_apiserver()
        if self.options.install_accounts:
            self.kubectl("create", "--validate=false", "-f", "-", stdin=chart.accounts())
        if self.options.install_crds:
            self.install_crds()
        self._first_keys = set(self.etcd.read(_REGISTRY, keys_only=True))
        self._first_namespaces = self.etcd.read(_NAMESPACES)

    def _apiserver_command(self) -> list[str]:
        # Each of these waits for a controller that is not running.
        disabled = ["TaintNodesByCondition", "StorageObjectInUseProtection"]
        if not self.options.admit_service_accounts:
            disabled.append("ServiceAccount")
        return [
            program("kube-apiserver"),
            f"--etcd-servers={self.etcd.url}",
            "--bind-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--cert-dir={self.ca_file.parent}",
            "--authorization-mode=RBAC",
            "--allow-privileged=true",
            f"--token-auth-file={self.dir / 'tokens.csv'}",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self.dir / 'sa.key'}",
            f"--service-account-signing-key-file={self.dir / 'sa.key'}",
            "--service-cluster-ip-range=10.0.0.0/24",
            f"--disable-admission-plugins={','.join(disabled)}",
            *_switches("feature-gates", versions.feature_gates(self.options.feature_gates)),
            *_switches("runtime-config", versions.runtime_config(self.options.runtime_config)),
            *self.options.apiserver_flags,
        ]

    def _start_component(self, name: str, flags: list[str]) -> Process:
        gates = _switches("feature-gates", versions.feature_gates(self.options.feature_gates))
        return self.spawn(name, [program(name), "--secure-port=0", *gates, *flags])

    def _is_ready(self) -> bool:
        self.etcd.process.require_running()
        self.apiserver.require_running()
        try:
            self.request("GET", "/readyz")
            return all(self.find("Namespace", name) for name in ("default", "kube-system", "kube-node-lease"))
        except (OSError, ApiError):
            return False

    def _crds_are_established(self) -> bool:
        return all(
            any(
                each["type"] == "Established" and each["status"] == "True" for each in crd["status"]["conditions"] or []
            )
            for crd in self.items("CustomResourceDefinition")
        )
