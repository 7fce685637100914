"""Types each guide, and the README's example, into a shell.

An `sh` block runs once, and must succeed. A command in a `console` block only reads, so it is repeated until it prints
the lines that are shown, in that order. There, `...` stands for any text, and an age or a time for any other.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import BERTH, ROOT, eventually, program

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/guides/*.md"))]
# To save time they all share one sandbox, which is emptied in place of `down`.
HARDWARE = "berth sandbox up --nodes 4 --racks 2"
TENANTS = "--tenant ann@vision --tenant bob@speech"
EMPTY = """
export KUBECONFIG=~/.local/state/berth/sandbox/kubeconfig
kubectl delete vcjob,job.batch,deployment,statefulset --all -A --wait=false
kubectl delete reservations.berth.dev --all
kubectl annotate namespace vision speech scheduling.volcano.sh/queue-name-
kubectl delete queue --field-selector=metadata.name!=root,metadata.name!=default
"""
CHANGING = re.compile(r"\d{4}-\d\d-\d\dT[\d:]+Z|\b\d\d:\d\d(:\d\d)?\b|\b(\d+[dhms])+\b")


class Shell:
    """Exported variables last from one script to the next."""

    def __init__(self, home):
        self.home = home
        (home / "examples").symlink_to(ROOT / "examples")
        (home / "exported").touch()
        assets = str(Path(program("kube-apiserver")).parent)
        path = os.pathsep.join([str(BERTH.parent), str(Path(program("kubectl")).parent), os.environ["PATH"]])
        self.env = {"HOME": str(home), "PATH": path, "KUBEBUILDER_ASSETS": assets}

    def attempt(self, script):
        command = ["bash", "-eo", "pipefail", "-c", f". ./exported\n{script}\nexport -p >exported"]
        return subprocess.run(command, cwd=self.home, env=self.env, text=True, capture_output=True, timeout=330)

    def run(self, script):
        done = self.attempt(script)
        assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    made = Shell(tmp_path_factory.mktemp("home"))
    try:
        made.run(f"{HARDWARE} {TENANTS}")
        yield made
    finally:
        made.run("berth sandbox down")


def difference(shown, done):
    """Empty if the command printed what is shown."""

    def plain(text):
        return [" ".join(CHANGING.sub("T", line).split()) for line in text.splitlines()]

    printed = iter(plain(done.stdout))
    patterns = [
        ".*".join(re.escape(part.strip()) for part in line.split("...")) for line in plain(shown) if line != "..."
    ]
    found = all(any(re.fullmatch(pattern, line) for line in printed) for pattern in patterns)
    return "" if found and not done.stderr else f"{done.stdout}{done.stderr}" or "nothing"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_it_does_what_it_shows(shell, page):
    blocks = re.findall(r"^```(sh|console)\n(.*?)^```", page.read_text(), re.M | re.S)
    blocks = [(kind, text) for kind, text in blocks if "./dev" not in text]
    assert re.search(rf"{HARDWARE}( {TENANTS})?\)", blocks[0][1])
    assert "console" in dict(blocks)
    try:
        for kind, text in blocks:
            if kind == "sh":
                shell.run(text.replace("berth sandbox down", ":"))
                continue
            for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.M):
                eventually(lambda command=command, shown=shown: difference(shown, shell.attempt(command)), "")
    finally:
        shell.run(EMPTY)
        eventually(lambda: shell.run("kubectl get pods,podgroups,resourceclaims -A -o name"), "")
