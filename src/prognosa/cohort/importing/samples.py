"""Whose sample this is, and which of a patient's samples describes the tumour at diagnosis.

The GDC's words for specimens: github.com/NCI-GDC/gdcdictionary, src/gdcdictionary/schemas/sample.yaml.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property, lru_cache

from prognosa.support.wording import counted

_BARCODE = re.compile(
    r"((?:TCGA[-.]\w{2}[-.]\w{4})|(?:TARGET[-.]\d{2}[-.]\w{6}))(?:[-.](\d{2})[A-Z]?(?:[-.].*)?)?", re.I
)
_NAMED_NORMAL = re.compile(r"[-_. ](n\d{0,2}|normal)$", re.I)


class Tissue(IntEnum):
    """In order of preference. Only the first three are used.

    A recurrence or a new primary is sampled after follow-up has begun. A model was grown outside the patient.
    """

    PRIMARY = 0
    UNSTATED = 1
    METASTASIS = 2
    RECURRENCE = 3
    MODEL = 4
    NORMAL = 5

    @property
    def usable(self) -> bool:
        return self < Tissue.RECURRENCE


# TCGA's sample type codes. The others are normal tissue and controls.
_CODES = {
    **dict.fromkeys((1, 3, 9), Tissue.PRIMARY),
    8: Tissue.UNSTATED,
    **dict.fromkeys((6, 7), Tissue.METASTASIS),
    **dict.fromkeys((2, 4, 5, 40, 41, 42), Tissue.RECURRENCE),
    **dict.fromkeys((50, 60, 61, 85, 86, 87), Tissue.MODEL),
}
_WORDS = (
    (
        r"\bnormal|control|peritumou?ral|benign|premalignant|adjacent|healthy|germline|non.?(tumou?r|neopla|malig|cancer)",
        Tissue.NORMAL,
    ),
    (
        r"xenograft|\bpd[xo]\b|organoid|neurosphere|cell.?line|reprogrammed|cancer model|adherent|immortali",
        Tissue.MODEL,
    ),
    ("recur|relaps|progress|new primary|post.?treatment|autopsy", Tissue.RECURRENCE),
    ("metasta", Tissue.METASTASIS),
    ("primary", Tissue.PRIMARY),
)


@lru_cache(1024)
def tissue_named(description: str | None) -> Tissue:
    return next(
        (tissue for words, tissue in _WORDS if re.search(words, description or "", re.I)), Tissue.UNSTATED
    )


def patient_of_barcode(identifier: str) -> str:
    """
    >>> patient_of_barcode("TCGA.55.8506.11A"), patient_of_barcode("MB-0001")
    ('TCGA-55-8506', 'MB-0001')
    """
    barcode = _BARCODE.fullmatch(identifier)
    return barcode[1].replace(".", "-").upper() if barcode else identifier


def _shortest(name: str) -> str:
    """A barcode as far as its sample type, or another name without what R or a typist changes."""
    if barcode := _BARCODE.fullmatch(name):
        return "-".join(filter(None, (patient_of_barcode(name), barcode[2])))
    return name.replace(".", "-").upper()


@dataclass
class Samples:
    """What the study's tables say of each sample. Any other is judged by its barcode."""

    known: dict[str, tuple[str, Tissue]] = field(default_factory=dict)

    def add(self, sample: str, patient: str, description: str | None) -> None:
        coded, named = self._by_barcode(sample)[1], tissue_named(description)
        self.known[sample] = patient, named if coded is Tissue.UNSTATED or named is Tissue.MODEL else coded
        self.__dict__.pop("_spellings", None)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        """Each known sample by its shortest name, and by its patient's if the patient has no other."""
        counts = Counter(patient for patient, _ in self.known.values())
        only = {_shortest(patient): name for name, (patient, _) in self.known.items() if counts[patient] == 1}
        return only | {_shortest(name): name for name in sorted(self.known, reverse=True)}

    def named(self, sample: str) -> str:
        """The study's own name for a sample, where another file gives an aliquot's barcode or the patient."""
        if sample in self.known:
            return sample
        short = _shortest(sample)
        return self._spellings.get(short, short if _BARCODE.fullmatch(sample) else sample)

    @staticmethod
    def _by_barcode(sample: str) -> tuple[str, Tissue]:
        barcode = _BARCODE.fullmatch(sample)
        coded = _CODES.get(int(barcode[2]), Tissue.NORMAL) if barcode and barcode[2] else Tissue.UNSTATED
        return patient_of_barcode(sample), coded

    def describe(self, sample: str) -> tuple[str, Tissue]:
        return self.known.get(sample) or self._by_barcode(sample)

    def recognises(self, names: Iterable[str]) -> bool:
        return any(name in self.known or _BARCODE.fullmatch(name) for name in names)

    def choose(self, samples: Sequence[str], source: str, notes: list[str]) -> dict[str, int]:
        """The position of each patient's tumour sample: the primary, and among equals the first by name."""
        described = [self.describe(sample) for sample in samples]
        chosen: dict[str, int] = {}
        # Where no type is given, P1-N is the normal tissue beside P1-T.
        ranks = [
            (own[1], bool(_NAMED_NORMAL.search(name)), name)
            for name, own in zip(samples, described, strict=True)
        ]
        for position in sorted(range(len(samples)), key=ranks.__getitem__):
            patient, tissue = described[position]
            if tissue.usable and patient:
                chosen.setdefault(patient, position)
        if unusable := sum(not tissue.usable for _, tissue in described):
            notes.append(
                f"{source}: left out {counted(unusable, 'sample')} of normal tissue, a recurrence or a model."
            )
        if spare := len(samples) - unusable - len(chosen):
            notes.append(
                f"{source}: left out {counted(spare, 'further sample')} of patients who have several."
            )
        return dict(sorted(chosen.items()))
