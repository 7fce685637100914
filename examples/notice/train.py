"""A training loop that saves its work when berth gives notice of an eviction. It needs the standard library alone."""

import json
import os
import ssl
import time
import urllib.request
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path

ACCOUNT = Path(os.environ.get("ACCOUNT_DIR", "/var/run/secrets/kubernetes.io/serviceaccount"))
EVICT_AT = Path(os.environ.get("EVICT_AT_FILE", "/etc/pod/evict-at"))
CHECKPOINT = Path(os.environ.get("CHECKPOINT_FILE", "/checkpoints/state.json"))
STEPS = int(os.environ.get("STEPS", "36000"))
STEP_SECONDS = 0.1


@dataclass
class State:
    step: int = 0
    weight: float = 0.0


def train_one_step(state: State) -> None:
    """Fits y = 3x by gradient descent, as slowly as a real model would."""
    x = 1 + state.step % 10 / 10
    state.weight -= 0.001 * 2 * x * (state.weight * x - 3 * x)
    state.step += 1
    time.sleep(STEP_SECONDS)


def load() -> State:
    return State(**json.loads(CHECKPOINT.read_text())) if CHECKPOINT.exists() else State()


def save(state: State) -> None:
    """A kill at any moment leaves the old checkpoint or the new one."""
    draft = CHECKPOINT.with_suffix(".draft")
    with draft.open("w") as file:
        json.dump(asdict(state), file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(CHECKPOINT)


def say_saved() -> None:
    """Sets berth.dev/checkpointed-at on this pod, upon which berth evicts it."""
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    server = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    namespace, token = ((ACCOUNT / name).read_text().strip() for name in ("namespace", "token"))
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    request = urllib.request.Request(
        f"https://{server}/api/v1/namespaces/{namespace}/pods/{os.environ['POD_NAME']}",
        json.dumps({"metadata": {"annotations": {"berth.dev/checkpointed-at": now}}}).encode(),
        {"Authorization": f"Bearer {token}", "Content-Type": "application/merge-patch+json"},
        method="PATCH",
    )
    tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=ACCOUNT / "ca.crt"))
    urllib.request.build_opener(urllib.request.ProxyHandler({}), tls).open(request, timeout=10).close()


def main() -> None:
    state = load()
    print(f"starting at step {state.step}", flush=True)
    answered = ""
    while state.step < STEPS:
        train_one_step(state)
        # The file is empty without notice. A notice can be withdrawn, and a later one has another time.
        due = EVICT_AT.read_text().strip()
        if not due or due == answered:
            continue
        answered = due
        save(state)
        print(f"saved step {state.step}, to be evicted by {due}", flush=True)
        try:
            say_saved()
        except OSError as error:
            print(f"could not tell berth, which waits until then: {error}", flush=True)
    save(state)
    print(f"done, with weight {state.weight:.3f}", flush=True)


if __name__ == "__main__":
    main()
