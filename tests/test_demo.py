"""The demo, and the baselines that it shares with the benchmarks."""

import re

import numpy as np
import pytest

import fastlogit
from fastlogit import __main__ as command
from fastlogit._demo import clock, loops, show, tasks, vectorised


@pytest.mark.parametrize("baseline", [loops, vectorised])
@pytest.mark.parametrize("function", ["softmax", "cross_entropy", "loss_and_grad", "sgd_epoch"])
def test_baselines_do_the_same_work(function, baseline):
    if function in ("softmax", "cross_entropy"):
        task = tasks.on_logits(function, 30, 7, "float64")
    else:
        task = tasks.on_samples(function, np.random.default_rng(0).random((30, 5)), np.arange(30) % 3)
    ours, theirs = task.run(fastlogit, task.rows), task.run(baseline, task.rows)
    for pair in zip(ours, theirs, strict=True) if isinstance(ours, tuple) else [(ours, theirs)]:
        np.testing.assert_allclose(*pair, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize("other", [[1.0, 2.1], [1.0, np.nan], [[1.0, 2.0]]])
def test_disagreement_is_noticed(other):
    assert not tasks.agree((0.5, [1.0, 2.0]), (0.5, other))


@pytest.mark.parametrize(("seconds", "text"), [(2.5e-6, "2.5 us"), (0.1234, "123 ms"), (1500, "1,500 s")])
def test_duration(seconds, text):
    assert clock.duration(seconds) == text


def test_demo(capsys, monkeypatch):
    monkeypatch.setattr(command, "show", lambda: show.show(rows=400))
    command.main([])
    printed = capsys.readouterr().out
    for work in "dot product", "softmax", "cross-entropy", "gradient", "SGD epoch":
        assert re.search(f"^{work} .* yes$", printed, re.MULTILINE)
    assert float(re.search(r"Test accuracy ([\d.]+)%", printed)[1]) > 94


def test_warmup_command(capsys, monkeypatch):
    monkeypatch.setattr(fastlogit, "warmup", lambda: print("warmed"))
    command.main(["warmup"])
    assert capsys.readouterr().out.startswith("warmed\nKernels ready")
