"""Checks the timeline of a Helios replay against the trace, and works out its figures anew."""

import csv
from collections import Counter, defaultdict
from pathlib import Path

Row = dict[str, str]
CHECKPOINT = 1800
SLACK = 0.01


def read_rows(path: Path) -> list[Row]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def seats(run: Row) -> list[tuple[str, int]]:
    return list(zip(run["nodes"].split("|"), map(int, run["node_gpus"].split("|")), strict=True))


def check_job(job: Row, runs: list[Row], speedup: float) -> None:
    whole, rest = divmod(int(job["gpu_num"]), 8)
    ready, done = float(job["submit_time"]) / speedup, 0.0
    for run in runs:
        start, end, lost = float(run["start"]), float(run["end"]), float(run["lost"])
        assert start >= ready - SLACK, run
        assert sorted((gpus for _, gpus in seats(run)), reverse=True) == [8] * whole + [rest] * bool(rest), run
        assert run["outcome"] in (("Completed",) if run is runs[-1] else ("Reclaimed", "Rebalanced", "Yielded")), run
        assert abs(lost - (0 if run is runs[-1] else round(end - start, 3) % CHECKPOINT)) < SLACK, run
        ready, done = end, done + end - start - lost
    assert abs(done - float(job["duration"])) < SLACK, job


def check_nodes(runs: list[Row], quotas: list[Row]) -> None:
    free = Counter({f"{row['vc']}-{i}": 8 for row in quotas for i in range(int(row["nodes"]))})
    steps = []
    for run in runs:
        for node, gpus in seats(run):
            steps += [(float(run["start"]), gpus, node), (float(run["end"]), -gpus, node)]
    for time, gpus, node in sorted(steps):
        free[node] -= gpus
        assert free[node] >= 0, f"{node} is overbooked at {time}"


def verified_figures(timeline: Path, jobs_path: Path, quotas_path: Path, speedup: float = 1) -> dict[str, float]:
    runs, jobs, quotas = read_rows(timeline), read_rows(jobs_path), read_rows(quotas_path)
    check_nodes(runs, quotas)
    runs_of = defaultdict(list)
    for run in runs:
        runs_of[run["job"]].append(run)
    steps, waited = [], 0.0
    for job in jobs:
        check_job(job, runs_of[job["job_id"]], speedup)
        ready = float(job["submit_time"]) / speedup
        waited += float(runs_of[job["job_id"]][0]["start"]) - ready
        for run in runs_of[job["job_id"]]:
            start, end, gpus = float(run["start"]), float(run["end"]), int(job["gpu_num"])
            steps += [(ready, 0, 1), (start, gpus, -1), (end, -gpus, 0)]
            ready = end
    window = max(float(job["submit_time"]) for job in jobs) / speedup
    last = queued = held = 0.0
    allocated = waiting = 0
    for time, gpus, more in sorted(steps):
        span = min(time, window) - min(last, window) if waiting else 0
        queued, held = queued + span, held + span * allocated
        last, allocated, waiting = time, allocated + gpus, waiting + more
    used = sum(int(run["gpus"]) * (float(run["end"]) - float(run["start"])) for run in runs)
    return {
        "meanWaitSeconds": waited / len(jobs),
        "allocatedWhileQueued": held / queued / sum(8 * int(row["nodes"]) for row in quotas),
        "lostToEviction": sum(int(run["gpus"]) * float(run["lost"]) for run in runs) / used,
    }
