"""The steps of a study that have no peer, as whole processes and from Python, small and large."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import prognosa
from benchmarks.data import DATA
from benchmarks.outcomes.simulated import Study
from benchmarks.speed.commands import command
from benchmarks.speed.race import Race


def _steps(folder: Path, patients: int) -> Iterator[Race]:
    folder.mkdir()
    first, second = (Study.draw([], patients, seed, 12).write(folder / str(seed)) for seed in (0, 1))
    saved, out = folder / "model", folder / "out"
    cohort, outside = prognosa.read_cohort(first), prognosa.read_cohort(second)
    model = prognosa.train(cohort)
    model.save(saved)
    steps = {
        "`check`": (["check", first], lambda: prognosa.read_cohort(first)),
        "`evaluate`": (["evaluate", first, "--out", out], lambda: prognosa.evaluate(cohort).report(out)),
        "`evaluate --manuscript`": (
            ["evaluate", first, "--manuscript", "--out", out],
            lambda: prognosa.evaluate(cohort).report(out, manuscript=True),
        ),
        "`validate`": (
            ["validate", saved, second, "--out", out],
            lambda: prognosa.validate(model, outside).report(out),
        ),
        "`publish`": (
            ["publish", saved, "--out", folder / "published"],
            lambda: prognosa.publish(model, folder / "published"),
        ),
    }
    for name, (words, call) in steps.items():
        job, rounds = f"{name}, {patients:,} x 12 columns", 3 if patients < 10_000 else 1
        yield Race(job, "CLI", command(*words), {}, rounds=rounds)
        yield Race(job, "library", call, {}, rounds=rounds)


def races() -> Iterator[Race]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for patients in (500, 50_000):
            yield from _steps(folder / str(patients), patients)
        if DATA.is_dir():
            rich, download = DATA / "tcga_rich/kirc", DATA / "formats/cbioportal/prad_pancan"
            evaluation = command("evaluate", rich, "--out", folder / "rich")
            yield Race("`evaluate`, KIRC with genes, reports and secondary outcomes", "CLI", evaluation, {})
            importing = command("import", "cbioportal", download, "--out", folder / "imported")
            yield Race("`import cbioportal`, 494 patients", "CLI", importing, {})
