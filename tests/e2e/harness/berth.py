"""Running the program under test."""

import json
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from .client import Json
from .cluster import Cluster
from .processes import BERTH, Process


def _binary() -> Path:
    if not BERTH.exists():
        raise FileNotFoundError(f"{BERTH} is missing; ./dev build makes it")
    return BERTH


def run_berth(
    *args: object, stdin: str = "", env: Mapping[str, str] | None = None, timeout: float = 120
) -> subprocess.CompletedProcess[str]:
    """Runs one command to its end. It never sees the caller's own cluster, unless `env` names it."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("KUBERNETES_")}
    environment |= {"KUBECONFIG": os.devnull, **(env or {})}
    command = [str(word) for word in (_binary(), *args)]
    return subprocess.run(command, input=stdin, env=environment, text=True, capture_output=True, timeout=timeout)


class Scheduler:
    """Starts `berth scheduler` in one cluster, any number of times."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def start(
        self,
        *flags: str,
        config: Json | None = None,
        kubeconfig: Path | None = None,
        leader_elect: bool = False,
        listen: str = "127.0.0.1:0",
        env: Mapping[str, str] | None = None,
    ) -> Process:
        """Returns at once. `config` becomes the --config file. It runs as the chart's account, or as `--as` says."""
        impersonates = any(flag.startswith("--as") for flag in flags)
        default = self._cluster.kubeconfig if impersonates else self._cluster.kubeconfig_of("berth-scheduler")
        command = [
            _binary(),
            "scheduler",
            f"--kubeconfig={kubeconfig or default}",
            f"--leader-elect={str(leader_elect).lower()}",
            f"--listen={listen}",
            *flags,
        ]
        if config is not None:
            config_file = self._cluster.dir / f"berth-{len(self._cluster.spawned)}.yaml"
            config_file.write_text(json.dumps(config))
            command.append(f"--config={config_file}")
        return self._cluster.spawn("berth", command, env)
