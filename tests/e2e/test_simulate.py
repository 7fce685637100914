"""`berth simulate` on tables and manifests. No control plane is needed."""

import json
import os
import pty
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest

from harness import BERTH, ROOT, run_berth
from harness import objects as o
from timeline import read_rows, verified_figures

EXAMPLES = ROOT / "examples/simulate"
HELIOS = ("--jobs", EXAMPLES / "jobs.csv", "--quotas", EXAMPLES / "quotas.csv")
OPENB = ("--nodes", EXAMPLES / "nodes.csv", "--pods", EXAMPLES / "pods.csv")


def simulate(*flags, stdin=""):
    done = run_berth("simulate", *flags, "-o", "json", stdin=stdin, timeout=600)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def helios(folder, quotas, jobs):
    (folder / "quotas.csv").write_text("vc,nodes,gpus\n" + quotas)
    (folder / "jobs.csv").write_text("job_id,vc,gpu_num,submit_time,duration\n" + jobs)
    return "--jobs", folder / "jobs.csv", "--quotas", folder / "quotas.csv"


def runs_in(timeline):
    return [(run["job"], run["start"], run["end"], run["outcome"], run["lost"]) for run in read_rows(timeline)]


def verified(folder, jobs, quotas, *flags, speedup=1):
    timeline = folder / "timeline.csv"
    result = simulate("--jobs", jobs, "--quotas", quotas, "--speedup", speedup, "--timeline", timeline, *flags)
    for key, value in verified_figures(timeline, jobs, quotas, speedup).items():
        assert result[key] == pytest.approx(value, rel=1e-4), key
    return result


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), set()
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.texts.add(data)


def test_a_borrower_is_evicted_and_resumes_from_its_checkpoint(tmp_path):
    trace = helios(tmp_path, "a,1,8\nb,1,8\n", "big,a,16,0,7200\nowner,b,8,2000,1000\nlast,b,1,10000,5\n")
    result = simulate(*trace, "--timeline", tmp_path / "out.csv")
    assert runs_in(tmp_path / "out.csv") == [
        ("big", "0", "2000", "Reclaimed", "200"),
        ("owner", "2000", "3000", "Completed", "0"),
        ("big", "3000", "8400", "Completed", "0"),
        ("last", "10000", "10005", "Completed", "0"),
    ]
    assert (result["meanWaitSeconds"], result["allocatedWhileQueued"]) == (0, 0.5)
    assert result["meanTotalWaitSeconds"] == pytest.approx(1000 / 3)
    assert result["lostToEviction"] == pytest.approx(16 * 200 / (16 * 7400 + 8000 + 5))


def test_static_partitions_lend_nothing_and_keep_order(tmp_path):
    trace = helios(tmp_path, "a,1,8\nb,1,8\n", "1,a,6,0,100\n2,a,4,10,50\n3,a,1,20,5\n4,b,16,30,5\n")
    done = run_berth("simulate", *trace, "--policy", "static", "--timeline", tmp_path / "out.csv")
    assert [run[:2] for run in runs_in(tmp_path / "out.csv")] == [("1", "0"), ("2", "100"), ("3", "100"), ("4", "")]
    assert "static: job 4 still waited at the end" in done.stderr
    assert "3 of 4" in done.stdout


@pytest.mark.parametrize("speedup", [1, 2])
def test_the_timeline_bears_out_the_figures(tmp_path, speedup):
    result = verified(tmp_path, HELIOS[1], HELIOS[3], "--compare", "static", "no-reclaim", speedup=speedup)
    static, no_reclaim = result["compared"]
    assert result["evictions"] > static["evictions"] == no_reclaim["evictions"] == 0
    assert result["meanWaitSeconds"] < static["meanWaitSeconds"]


def test_quota_files_and_configurations_are_compared(tmp_path):
    trace = helios(tmp_path, "a,1,8\nb,1,8\n", "big,a,16,0,7200\nowner,b,8,2000,1000\n")
    (tmp_path / "all-to-a.csv").write_text("vc,nodes,gpus\na,1,16\nb,1,0\n")
    (tmp_path / "off.yaml").write_text("reclaim: off")
    result = simulate(*trace, "--compare", tmp_path / "all-to-a.csv", "--compare", tmp_path / "off.yaml")
    waits = [(run["name"], run["maxWaitSeconds"]) for run in (result, *result["compared"])]
    assert waits == [("berth", 0), ("all-to-a.csv", 5200), ("off.yaml", 5200)]


def test_a_change_of_quota_is_tried_on_manifests():
    files = ("-f", ROOT / "examples/offline/nodes.yaml", "-f", EXAMPLES / "day.yaml")
    before = simulate(*files, "--compare", EXAMPLES / "new-quota.yaml")
    (after,) = before["compared"]
    assert (before["capacity"], before["jobs"], before["leftWaiting"]) == (16, 5, 0)
    assert (before["maxWaitSeconds"], before["evictions"]) == (6 * 3600 - 6000, 0)
    assert (after["maxWaitSeconds"], after["evictions"], after["endSeconds"]) == (0, 3, 6000 + 7200 + 6 * 3600 - 5400)


def test_a_volcano_job_is_one_gang(tmp_path):
    task = {"name": "worker", "replicas": 2, "template": {"spec": o.pod("p", gpus=4)["spec"]}}
    times = {"annotations": {"berth.dev/arrival": "1m", "berth.dev/duration": "1h"}}
    job = o.manifest("batch.volcano.sh/v1alpha1", "Job", "train", times, spec={"tasks": [task]})
    simulate("-f", "-", "--timeline", tmp_path / "out.csv", stdin=json.dumps(o.node("n1", gpus=8)) + json.dumps(job))
    runs = [(run["start"], run["end"], run["node_gpus"]) for run in read_rows(tmp_path / "out.csv")]
    assert runs == [("60", "3660", "4|4")]


def test_running_pods_endless_pods_and_bad_times(tmp_path):
    def timed(pod, **times):
        pod["metadata"].setdefault("annotations", {}).update({f"berth.dev/{key}": span for key, span in times.items()})
        return pod

    def manifests(*pods):
        return json.dumps({"apiVersion": "v1", "kind": "List", "items": [o.node("n1", gpus=1), *pods]})

    running = timed(o.pod("running", gpus=1, nodeName="n1"), duration="1m")
    later = timed(o.pod("later", gpus=1), arrival="90s", duration="1s")
    simulate("-f", "-", "--timeline", tmp_path / "out.csv", stdin=manifests(running, o.pod("endless", gpus=1), later))
    assert [run[:4] for run in runs_in(tmp_path / "out.csv")] == [
        ("default/running", "0", "60", "Completed"),
        ("default/endless", "60", "90", "Running"),
        ("default/later", "", "", "Waiting"),
    ]
    done = run_berth("simulate", "-f", "-", stdin=manifests(timed(o.pod("p"), arrival="noon")))
    assert done.returncode == 1
    assert 'default/p: metadata.annotations[berth.dev/arrival]: "noon" is not a time' in done.stderr


def test_a_fill_compares_policies_and_has_a_report(tmp_path):
    result = simulate(*OPENB, "--fill", "--placements", tmp_path / "out.csv", "--report", tmp_path / "out.html")
    rows = zip(read_rows(OPENB[3]), read_rows(tmp_path / "out.csv"), strict=True)
    placed = [int(pod["num_gpu"]) * int(pod["gpu_milli"]) for pod, placement in rows if placement["node"]]
    assert result["allocated"] == pytest.approx(sum(placed) / 1000 / result["capacity"])
    assert result["dropped"] == result["pods"] - len(placed) > 0
    assert [run["name"] for run in result["compared"]] == ["best-fit", "spread"]
    assert {"berth", "best-fit", "spread", "Dropped pods"} <= Page(tmp_path / "out.html").texts


def test_openb_pods_come_and_go_by_their_times(tmp_path):
    nodes, pods = tmp_path / "nodes.csv", tmp_path / "pods.csv"
    nodes.write_text("sn,cpu_milli,memory_mib,gpu,model\nn1,8000,1024,1,T4\n")
    header = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,creation_time,deletion_time\n"
    pods.write_text(header + "a,1,1,1,600,0,100\nb,1,1,1,600,10,30\nc,1,1,1,250,20,25\n")
    result = simulate("--nodes", nodes, "--pods", pods, "--timeline", tmp_path / "out.csv")
    runs = [(run["job"], run["gpus"], run["start"], run["end"]) for run in read_rows(tmp_path / "out.csv")]
    assert runs == [("a", "0.6", "0", "100"), ("c", "0.25", "20", "25"), ("b", "0.6", "100", "120")]
    assert (result["meanWaitSeconds"], result["allocatedWhileQueued"]) == (30, pytest.approx(0.6))
    pods.write_text(header + "a,1,1,1,600,9,8\n")
    assert (
        "pods.csv:2: column deletion_time: is before" in run_berth("simulate", "--nodes", nodes, "--pods", pods).stderr
    )


def test_names_stay_text_and_the_report_fetches_nothing(tmp_path):
    name = "<script>&amp;"
    trace = helios(tmp_path, f"{name},1,8\n", f"=1+1,{name},8,0,10\n")
    simulate(*trace, "--report", tmp_path / "out.html", "--timeline", tmp_path / "out.csv")
    page = Page(tmp_path / "out.html")
    assert {name, "berth", "static", "Allocation", "Waiting", "Each queue's share"} <= page.texts
    assert page.tags.count("svg") == 5
    assert "script" not in page.tags
    assert not page.attributes & {"src", "href"}
    assert runs_in(tmp_path / "out.csv")[0][0] == "'=1+1"


def test_bad_input_is_named_and_nothing_is_overwritten(tmp_path):
    trace = helios(tmp_path, "a,1,8\n", "1,a,1,0,1\n2,b,1,0,1\n")
    for flags, status, message in [
        (trace, 1, 'jobs.csv:3: column vc: "b" has no row in'),
        ((*trace, "--timeline", trace[1]), 2, "would be overwritten"),
        (trace[:2], 2, "--jobs and --quotas go together"),
        ((), 2, "give one trace"),
        ((*HELIOS, "--speedup", "0"), 2, "--speedup"),
        ((*HELIOS, "--compare", "statik"), 1, "the policies are berth, static"),
        ((*HELIOS, "--report", tmp_path / "no/out.html"), 1, "out.html: No such file or directory"),
    ]:
        done = run_berth("simulate", *flags)
        assert (done.returncode, message in done.stderr) == (status, True), done.stderr


def test_progress_is_shown_only_on_a_terminal(tmp_path):
    trace = helios(tmp_path, "a,1,8\n", "1,a,1,0,1\n")
    assert run_berth("simulate", *trace).stderr == ""
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        subprocess.run([BERTH, "simulate", *trace], stdout=subprocess.DEVNULL, stderr=terminal, check=True, timeout=120)
        shown = b""
        while b"\x1b[K" not in shown:
            shown += screen.read(4096)
    assert b"100% berth" in shown


def test_the_example_tables_are_what_their_generator_makes(tmp_path):
    subprocess.run([sys.executable, EXAMPLES / "generate.py", tmp_path], check=True, timeout=120)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        path.name: path.read_text() for path in EXAMPLES.glob("*.csv")
    }


@pytest.mark.skipif("BERTH_TEST_DATA" not in os.environ, reason="BERTH_TEST_DATA does not name the public traces")
def test_the_helios_targets(tmp_path):
    traces = Path(os.environ["BERTH_TEST_DATA"]) / "traces"
    jobs, quotas = traces / "helios_venus_sept_jobs.csv", traces / "helios_venus_sept_quotas.csv"
    paced = verified(tmp_path, jobs, quotas, "--compare", "static")
    assert paced["meanWaitSeconds"] < 520
    assert round(paced["compared"][0]["meanWaitSeconds"]) == 52392
    loaded = verified(tmp_path, jobs, quotas, speedup=2)
    assert loaded["allocatedWhileQueued"] >= 0.98
    assert loaded["lostToEviction"] <= 0.02
    assert loaded["sizes"][-1]["maxWaitSeconds"] < 348 * 3600
