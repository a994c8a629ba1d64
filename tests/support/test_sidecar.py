import os
import subprocess
import sys
from functools import partial

import psutil
import pytest

import prognosa
from prognosa.support.sidecar import hand_over, sidecar


def test_the_first_batch_runs_in_other_processes_and_in_order():
    with sidecar("os:getpid", jobs=2):
        *powers, worker = hand_over([*(partial(pow, 2, power) for power in range(5)), os.getpid])()
        assert powers == [1, 2, 4, 8, 16] and worker != os.getpid()
        assert hand_over([os.getpid])() == [os.getpid()]


def test_one_job_means_one_process():
    before = psutil.Process().children()
    with sidecar("os:getpid", jobs=1):
        assert psutil.Process().children() == before
        assert hand_over([os.getpid])() == [os.getpid()]


def test_work_comes_back_from_a_sidecar_that_died():
    with sidecar("no_such_module:function", jobs=2):
        assert hand_over([partial(len, bytes(2**20)), os.getpid])() == [2**20, os.getpid()]


def test_a_failing_job_raises_its_own_error_and_leaves_no_process():
    before = psutil.Process().children(recursive=True)
    with pytest.raises(ValueError, match="invalid literal"), sidecar("os:getpid", jobs=2):
        hand_over([partial(int, "one")])()
    with pytest.raises(KeyError), sidecar("os:getpid", jobs=2):
        raise KeyError
    assert psutil.Process().children(recursive=True) == before


def test_evaluate_writes_the_librarys_figures_without_importing_matplotlib(tmp_path):
    study = prognosa.simulate(150).write(tmp_path / "study")
    words = ["evaluate", study, "--folds", 2, "--jobs", 2, "--manuscript", "--out", tmp_path / "command"]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "prognosa", *map(str, words)],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "pandas" in done.stderr and "matplotlib" not in done.stderr
    prognosa.evaluate(prognosa.read_cohort(study), folds=2).report(tmp_path / "library", manuscript=True)
    figures = sorted((tmp_path / "library/figures").iterdir())
    assert {figure.suffix for figure in figures} == {".svg", ".pdf", ".png"}
    for figure in figures:
        assert (tmp_path / "command/figures" / figure.name).read_bytes() == figure.read_bytes(), figure.name
