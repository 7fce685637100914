"""`berth simulate` on tables and manifests. No control plane is needed."""

import itertools
import json
import os
import pty
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest

from harness import BERTH, ROOT, eventually, run_berth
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


def timed_pod(name, annotations, **spec):
    pod = o.pod(name, **spec)
    pod["metadata"].setdefault("annotations", {}).update({f"berth.dev/{k}": v for k, v in annotations.items()})
    return pod


def test_a_job_that_never_starts_counts_in_the_waits(tmp_path):
    trace = helios(tmp_path, "a,1,8\n", "fits,a,8,0,100\nhuge,a,16,40,5\n")
    result = simulate(*trace)
    assert (result["started"], result["finished"], result["leftWaiting"]) == (1, 1, 1)
    assert result["maxWaitSeconds"] == result["maxTotalWaitSeconds"] == 60 + 86400
    assert result["meanWaitSeconds"] == result["queues"][0]["meanTotalWaitSeconds"] == (60 + 86400) / 2
    assert "over 24" in run_berth("simulate", *trace).stdout


def test_a_job_that_ran_from_the_start_does_not_lower_the_mean_wait():
    pods = timed_pod("old", {"duration": "1m"}, gpus=1, nodeName="n1"), timed_pod("new", {"duration": "1m"}, gpus=1)
    result = simulate("-f", "-", stdin="".join(map(json.dumps, (o.node("n1", gpus=1), *pods))))
    assert (result["started"], result["meanWaitSeconds"]) == (2, 60)


def test_each_run_pays_for_its_start_up(tmp_path):
    trace = helios(tmp_path, "a,1,8\nb,1,8\n", "big,a,16,0,3600\nowner,b,8,2700,100\n")
    result = simulate(*trace, "--startup", "5m", "--timeline", tmp_path / "out.csv")
    assert runs_in(tmp_path / "out.csv") == [
        ("big", "0", "2700", "Reclaimed", "900"),
        ("owner", "2700", "3100", "Completed", "0"),
        ("big", "3100", "5200", "Completed", "0"),
    ]
    assert result["goodput"] == pytest.approx((16 * 3600 + 8 * 100) / (16 * 4800 + 8 * 400))
    assert (result["mostEvictions"], result["maxWaitSeconds"], result["maxTotalWaitSeconds"]) == (1, 0, 400)


def test_iso_times_users_and_lengths(tmp_path):
    trace = helios(tmp_path, "a,1,8\n", "")
    header = "job_id,user,vc,gpu_num,submit_time,duration\n"
    trace[1].write_text(header + "2,bo,a,8,2025-01-31T10:31:40+01:00,60\n1,<al>,a,8,2025-01-31 09:30,4000\n")
    result = simulate(*trace, "--report", tmp_path / "out.html")
    assert [(user["name"], user["meanWaitSeconds"]) for user in result["users"]] == [("<al>", 0), ("bo", 3900)]
    assert [(each["jobs"], each["maxWaitSeconds"]) for each in result["lengths"]] == [(1, 3900), (0, 0), (1, 0), (0, 0)]
    assert {"<al>", "under 10 min"} <= Page(tmp_path / "out.html").texts
    assert "by user" in run_berth("simulate", *trace).stdout
    for times, message in [
        (("2025-01-31 09:30", "5"), "jobs.csv:3: column submit_time: some rows have seconds and others have dates"),
        (("2025-02-30 09:30",), '"2025-02-30 09:30" is not a time'),
        (("01/02/2025 09:30",), "is neither seconds nor a time"),
        (("45670.396",), "a spreadsheet's day numbers"),
    ]:
        trace[1].write_text(header + "".join(f"{i},u,a,1,{time},1\n" for i, time in enumerate(times)))
        assert message in run_berth("simulate", *trace).stderr


def test_jobs_keep_to_their_models_and_more_of_one_can_be_tried(tmp_path):
    trace = helios(tmp_path, "a,2,16\n", "")
    header = "job_id,vc,gpu_num,gpu_model,submit_time,duration\n"
    trace[1].write_text(header + "1,a,8,NVIDIA H100 80GB,0,100\n2,a,8,h100,10,100\n3,a,8,,20,100\n")
    assert "has no column gpu_model" in run_berth("simulate", *trace).stderr
    trace[3].write_text("vc,gpu_model,nodes,gpus\na,A100,1,8\na,H100,1,8\n")
    (tmp_path / "more.csv").write_text("vc,gpu_model,nodes,gpus\na,A100,1,8\na,H100,2,16\n")
    result = simulate(*trace, "--compare", tmp_path / "more.csv", "--timeline", tmp_path / "out.csv")
    runs = [(run["job"], run["start"], run["nodes"]) for run in read_rows(tmp_path / "out.csv")]
    assert runs == [("1", "0", "a-1"), ("3", "20", "a-0"), ("2", "100", "a-1")]
    assert (result["queues"][0]["deserved"], result["compared"][0]["maxWaitSeconds"]) == (16, 0)
    trace[1].write_text(header + "1,a,8,A10,0,100\n")
    assert 'jobs.csv:2: column gpu_model: "A10" has no row in' in run_berth("simulate", *trace).stderr


@pytest.mark.parametrize(
    "deserved", [{"deviceclass/gpu.example.com": "3"}, {"gpu/all": "3", "gpu/h100": "1"}, {"gpu/a": "1", "gpu/b": "2"}]
)
def test_deserved_is_in_gpus_however_it_is_stated(deserved):
    queue = o.manifest("scheduling.volcano.sh/v1beta1", "Queue", "default", {}, spec={"deserved": deserved})
    pool = {"name": "n1", "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": "gpu.example.com", "nodeName": "n1", "pool": pool, "devices": [{"name": "d0"}]}
    devices = o.manifest("resource.k8s.io/v1", "ResourceSlice", "n1", {}, spec=spec)
    result = simulate("-f", "-", stdin="".join(map(json.dumps, (o.node("n1"), devices, queue, o.pod("p")))))
    assert result["queues"][0]["deserved"] == 3


def faults_file(folder, *spans):
    events = [
        {"node_id": node, "event_time": day, "event_type": kind}
        for node, *days in spans
        for day, kind in zip(days, ("fault_start", "fault_end"), strict=False)
    ]
    (folder / "faults.json").write_text(json.dumps(events))
    return "--faults", folder / "faults.json"


def test_a_fault_restarts_the_whole_gang(tmp_path):
    trace = helios(tmp_path, "a,2,16\n", "gang,a,16,0,86400\n")
    faults = faults_file(tmp_path, ("a-1", 0.01, 0.02), ("a-1", 0.015, 0.5))
    result = simulate(*trace, *faults, "--timeline", tmp_path / "out.csv", "--report", tmp_path / "out.html")
    assert runs_in(tmp_path / "out.csv") == [
        ("gang", "0", "864", "NodeFailed", "864"),
        ("gang", "43200", "129600", "Completed", "0"),
    ]
    assert (result["evictions"], result["goodput"]) == (0, pytest.approx(2 / 3))
    figures = result["faults"]
    assert (figures["nodeFaults"], figures["maxRestartSeconds"]) == (1, 43200 - 864)
    assert (figures["withinShare"]["interruptions"], figures["withinShare"]["restartedWithinAMinute"]) == (1, 0)
    assert "Restarts within a minute" in Page(tmp_path / "out.html").texts
    later = simulate(*trace, *faults, "--faults-from", "0.25")
    assert (later["faults"]["interruptions"], later["maxWaitSeconds"]) == (0, 21600)
    never = simulate(*trace, *faults_file(tmp_path, ("a-0", 0.01)))
    assert (never["faults"]["neverRestarted"], never["faults"]["maxRestartSeconds"]) == (1, 86400)


def test_a_borrower_restarts_on_a_spare_node(tmp_path):
    trace = helios(tmp_path, "a,2,8\nb,1,16\n", "gang,a,16,0,86400\n")
    figures = simulate(*trace, *faults_file(tmp_path, ("a-0", 0.5, 2)))["faults"]
    assert (figures["restartedWithinAMinute"], figures["withinShare"]["interruptions"]) == (1, 0)


def test_the_servers_of_a_fault_trace_repeat_and_bad_events_are_named(tmp_path):
    trace = helios(tmp_path, "a,601,4808\n", "1,a,1,0,86400\n")
    assert simulate(*trace, *faults_file(tmp_path, ("x", 0.1, 0.2), ("y", 0.3, 0.4)))["faults"]["nodeFaults"] == 4
    for text, message in [
        ('[{"node_id": "x", "event_time": 1,\n"event_type": "reboot"}]', "faults.json:2: [0].event_type: must be"),
        ('[{"node_id": "x", "event_time": -1, "event_type": "fault_end"}]', "event_time: must be a number of days"),
        ("", "faults.json: the file is empty"),
    ]:
        (tmp_path / "faults.json").write_text(text)
        done = run_berth("simulate", *trace, "--faults", tmp_path / "faults.json")
        assert (done.returncode, message in done.stderr) == (1, True), done.stderr


def test_an_estimate_is_set_against_the_real_start():
    first = timed_pod("first", {"duration": "40m", "running-estimate": "1h"}, gpus=1)
    second = timed_pod("second", {"arrival": "1m", "duration": "1m"}, gpus=1)
    manifests = "".join(map(json.dumps, (o.node("n1", gpus=1), first, second)))
    assert "estimates" not in simulate("-f", "-", stdin=manifests)
    figures = simulate("-f", "-", "--estimates", stdin=manifests)["estimates"]
    assert (figures["waited"], figures["estimated"], figures["meanLatenessSeconds"]) == (1, 1, -1200)
    assert [(kind["name"], kind["medianErrorSeconds"]) for kind in figures["kinds"]] == [("declared", 1200)]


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


def test_the_report_marks_the_best_and_can_be_read_on_any_screen(screen, tmp_path):
    trace = helios(tmp_path, "a,1,8\nb,1,8\n", "1,a,8,0,7200\n2,a,8,0,7200\n3,b,8,3600,600\n")
    simulate(*trace, "--compare", "static", "--report", tmp_path / "out.html")
    screen.open((tmp_path / "out.html").as_uri())
    eventually(lambda: screen.evaluate("document.readyState === 'complete' && !!document.querySelector('svg')"))
    best = screen.evaluate("""Object.fromEntries([...document.querySelector("tbody").rows].map((row) =>
        [row.cells[0].innerText, [...row.querySelectorAll(".best")].map((cell) => cell.dataset.column)]))""")
    rows = ("Mean wait", "Allocated", "Evictions", "GPUs", "Jobs finished")
    assert [best[row] for row in rows] == [["berth"], ["berth"], ["static"], [], []]
    assert screen.overflowing() == []
    numbers = screen.evaluate("""[...document.querySelector(".plot").querySelectorAll(".x")]
        .filter((each) => each.checkVisibility()).map((each) => each.getBoundingClientRect().toJSON())""")
    assert min(box["height"] for box in numbers) >= 12
    assert all(left["right"] < right["left"] for left, right in itertools.pairwise(numbers))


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
    assert paced["meanWaitSeconds"] <= 75
    assert round(paced["compared"][0]["meanWaitSeconds"]) == 52392
    loaded = verified(tmp_path, jobs, quotas, speedup=2)
    assert loaded["allocatedWhileQueued"] >= 0.98
    assert loaded["lostToEviction"] <= 0.01
    assert loaded["meanWaitSeconds"] <= 20 * 3600
    assert all(size["maxWaitSeconds"] <= 500 * 3600 for size in loaded["sizes"])
