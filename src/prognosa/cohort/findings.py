"""What reading found, gathered so that one pass reports everything."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from prognosa.support.errors import InputError, listing
from prognosa.support.notes import Note, private


@dataclass
class Findings:
    """`problems` stop the command. `notes` say what was left out or changed, and why."""

    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @contextmanager
    def gathering(self, modality: str | None = None) -> Iterator[None]:
        """Keep a refusal for later, and go on with the next file."""
        try:
            yield
        except InputError as error:
            self.problems += [Note(problem, modality=modality) for problem in error.problems]

    def refuse_problems(self) -> None:
        if self.problems:
            raise InputError(*dict.fromkeys(self.problems))


def about_patients(finding: str, patients: Sequence[str], kind: str) -> Note:
    """A finding, followed by the first few patients to whom it applies."""
    return Note(finding, private(f": {listing(patients, 4)}"), ".", kind=kind, patients=patients)
