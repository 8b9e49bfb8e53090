"""A few cases of each benchmark group, on small inputs: timed, and checked against the peers."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))  # the benchmarks are not installed

from benchmarks import arrival, data, report  # noqa: E402
from benchmarks.case import OURS, Score  # noqa: E402
from benchmarks.table import GROUPS, samples  # noqa: E402

# These groups start processes or count bytes; `python -m benchmarks --quick` runs them.
CASES = [
    pytest.param(case, id=f"{name}: {case.name}")
    for name, group in GROUPS.items()
    if name not in ("dask", "start-up", "memory")
    for case in samples(group)
]


@pytest.fixture(autouse=True)
def tiny(monkeypatch):
    monkeypatch.setattr(data, "tiny", True)


@pytest.mark.benchmark(max_time=0.1, min_rounds=5)
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", CASES)
def test_case(benchmark, case):
    with case.race() as race:
        race.ours()
        benchmark(race.ours)
        assert race.facts().get("gap", 0) <= arrival.GAP
        if race.same_result:
            assert [name for name, score in race.run().items() if score.note == "DISAGREES"] == []


def test_names_are_unique():
    for group in GROUPS.values():
        assert len({case.name for case in group.cases}) == len(group.cases)


def test_a_peer_is_stopped_as_it_arrives():
    score = arrival.arrive(lambda effort: arrival.Run(effort / 100, 0.5**effort, effort), 10, False)
    assert score == Score(0.2)


def test_a_peer_that_never_arrives_gives_a_bound():
    score = arrival.arrive(lambda effort: arrival.Run(effort, 1 / effort, effort), 10, False)
    assert score.is_bound
    assert 10 <= score.value < 20


def test_neither_a_bound_nor_the_copy_displaces_a_peer():
    scores = {OURS: Score(1), "copy": Score(1), "stalled": Score(2, True), "a": Score(4), "b": Score(3)}
    assert report.fastest(scores) == "b"


def test_report_and_chart(tmp_path):
    saved, chart = tmp_path / "result.json", tmp_path / "chart.svg"
    for command in ["benchmarks", "predict", "--quick", "--save", saved], ["benchmarks.chart", saved, chart]:
        subprocess.run([sys.executable, "-m", *command], cwd=ROOT, check=True)
    rows = json.loads(saved.read_text())["groups"]["predict"]
    assert len(ElementTree.parse(chart).findall("{*}circle")) == len(rows) == 4
