"""The Helm chart, and the packages that scripts/package.sh makes."""

import json
import os
import subprocess
from functools import cache
from pathlib import Path

from .client import Json
from .processes import ROOT, program

CHART = ROOT / "deploy/helm/berth"
# Where a Cluster has the chart's service accounts.
ACCOUNTS_NAMESPACE = "kube-system"


def _output(command: list[object], stdin: str = "") -> str:
    # Never the caller's own cluster.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("HELM_", "KUBERNETES_"))}
    environment["KUBECONFIG"] = os.devnull
    words = [str(word) for word in command]
    done = subprocess.run(words, input=stdin, env=environment, text=True, capture_output=True, timeout=600)
    if done.returncode != 0:
        raise AssertionError(f"{Path(words[0]).name} {words[1]} failed: {done.stderr}{done.stdout}")
    return done.stdout


def helm(*args: object, values: Json | None = None) -> str:
    """Its output. Fails with its error message."""
    return _output([program("helm"), *args, *([] if values is None else ["--values=-"])], json.dumps(values))


def render(*flags: str, values: Json | None = None) -> str:
    """The manifests of a release named berth."""
    return helm("template", "berth", CHART, *flags, values=values)


@cache
def accounts() -> str:
    """The service accounts and their roles, with every part switched on."""
    values = {"agent": {"config": {"evictOnFailure": True}}}
    return render(f"--namespace={ACCOUNTS_NAMESPACE}", "--show-only=templates/rbac.yaml", values=values)


def make_package(kind: str, folder: Path) -> Path:
    """`kind` is "deb" or "image"."""
    return Path(_output([ROOT / "scripts/package.sh", kind, folder]).strip())
