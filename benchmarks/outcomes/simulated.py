"""Simulated studies with delayed entry, strata or competing events, whose true curves are known."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path

import numpy as np
import pandas as pd

from prognosa import Cohort
from prognosa.support.toml import toml_line

# The median, in months, and the Weibull shape of each centre's baseline.
CENTRES = {"north": (45.0, 1.0), "south": (20.0, 0.7), "east": (70.0, 1.6), "west": (30.0, 1.3)}
OTHER_HAZARD = 0.008
FINE_MONTHS = np.concatenate([[0], np.geomspace(1e-3, 120, 1500)])


@dataclass(frozen=True)
class Study:
    """`design` holds any of "entry", "strata" and "competing"."""

    frame: pd.DataFrame
    design: Collection[str]

    @classmethod
    def draw(cls, design: Collection[str], patients: int, seed: int, columns: int = 6) -> "Study":
        rng, size = np.random.default_rng(seed), 3 * patients + 50
        frame = pd.DataFrame(rng.standard_normal((size, columns)).round(3)).add_prefix("x")
        frame["centre"] = rng.choice(list(CENTRES), size) if "strata" in design else "north"
        # The centre with the worst baseline also sees the worst patients, which a pooled fit confuses.
        frame["x0"] += 0.5 * (frame["centre"] == "south")
        median, shape, ratio, other_hazard = cls(frame, design)._truth()
        event = median * (rng.exponential(size=size) / ratio / np.log(2)) ** (1 / shape)
        other = rng.exponential(size=size) / np.maximum(other_hazard, 1e-12)
        entry = rng.uniform(-15, 36, size).clip(0).round(2) * ("entry" in design)
        lost = entry + rng.uniform(6, 120, size)
        months = np.minimum(np.minimum(event, other), lost)
        status = np.select([months == event, months == other], [1, 2], 0)
        frame = frame.assign(entry=entry, months=np.ceil(months * 100) / 100, status=status)[months > entry]
        ids = [f"P{seed}-{row:06}" for row in range(patients)]
        return cls(frame[:patients].assign(patient_id=ids).reset_index(drop=True), design)

    def _truth(self) -> tuple[np.ndarray, ...]:
        frame = self.frame
        median, shape = np.array([CENTRES[centre] for centre in frame["centre"]]).T
        ratio = np.exp(frame[["x0", "x1", "x2"]].to_numpy() @ [0.7, -0.5, 0.3])
        other = OTHER_HAZARD * np.exp(frame[["x0", "x3"]].to_numpy() @ [0.3, 0.8])
        return median, shape, ratio, other * ("competing" in self.design)

    @property
    def keys(self) -> dict[str, object]:
        """Those of [outcome]."""
        keys = {
            "entry": ("entry", "entry"),
            "strata": ("strata", "centre"),
            "competing": ("competing_value", 2),
        }
        usual = {"time": "months", "unit": "months", "event": "status", "event_value": 1}
        return usual | dict(keys[name] for name in self.design)

    @property
    def features(self) -> pd.DataFrame:
        return self.frame.filter(regex="^x|patient_id")

    def cohort(self) -> Cohort:
        outcome = self.frame.filter(regex="^[^x]")
        return Cohort.from_frames({"clinical": self.features}, outcome, **self.keys)

    def write(self, folder: Path) -> Path:
        """As data.csv and a cohort.toml."""
        folder.mkdir()
        self.frame.to_csv(folder / "data.csv", index=False)
        outcome = [toml_line(key, value) for key, value in ({"file": "data.csv"} | self.keys).items()]
        modality = {"name": "clinical", "file": "data.csv", "columns": list(self.frame.filter(regex="^x"))}
        lines = ["[outcome]", *outcome, "[[modality]]", *starmap(toml_line, modality.items())]
        (folder / "cohort.toml").write_text("\n".join(lines), encoding="utf-8")
        return folder

    def true_risk(self, months: list[float], survived: float = 0.0) -> np.ndarray:
        """(patients, months): the chance of the event by then, for a patient event-free at `survived`."""
        median, shape, ratio, other = (part[:, None] for part in self._truth())
        grid = np.unique([*FINE_MONTHS[survived < FINE_MONTHS], survived, *months])
        hazard = ratio * np.log(2) * (grid / median) ** shape
        whole = hazard + other * grid
        steps = -np.diff(np.exp(whole[:, :1] - whole)) * np.diff(hazard) / np.diff(whole)
        return steps.cumsum(axis=1)[:, np.searchsorted(grid, months) - 1]
