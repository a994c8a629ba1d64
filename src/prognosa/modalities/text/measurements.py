"""The numbers that a pathologist would take from a report: nodes, size and adverse findings."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

POSITIVE_NODES, NODE_RATIO, TUMOUR_SIZE = "positive nodes", "share of nodes positive", "tumour size, mm"
ADVERSE_COUNT = "adverse findings"
NAMES = (ADVERSE_COUNT, POSITIVE_NODES, NODE_RATIO, TUMOUR_SIZE)

_PREFIXES, _PARTS = ("", "p", "yp", "rp"), ("", *"abcd")
# Findings that mean worse disease in most solid tumours, each with the affirmed phrases that show it.
ADVERSE = (
    ["perineural"],
    [
        f"{vessel} invasion"
        for vessel in ("lymphovascular", "vascular", "lymphatic", "angiolymphatic", "venous")
    ],
    ["extranodal", "extracapsular"],
    ["metastatic", "metastasis"],
    ["poorly", "high grade", "grade 3", "grade iii", "g3"],
    ["necrosis"],
    ["positive margin", "margin positive", "involves margin", "margin involved", "involved margin"],
    [f"{prefix}t{step}{part}" for prefix in _PREFIXES for step in "34" for part in _PARTS],
    [f"{prefix}n{step}{part}" for prefix in _PREFIXES for step in "123" for part in _PARTS],
)

NUMBER_WORDS = (  # noqa: SIM905
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty"
).split()
_COUNT, _REPEATED = rf"\d{{1,2}}|{'|'.join(NUMBER_WORDS)}", r"(?: \(\d{1,2}\))?"
# 3/15 and "three of 15", but not a date or a decimal. Looking for the rarer second half first is quicker.
_EXAMINED = re.compile(rf"(?:/|of) ?({_COUNT})(?![\w/-]|\.\d){_REPEATED}")
_POSITIVE = re.compile(rf"(?<![\w/.-])(?<!page )({_COUNT}){_REPEATED} ?(?:out )?$")
_NODES = re.compile(r"node|\blns?\b")
_SCORE = re.compile(
    r"(score|grade|nottingham|richardson|allred|gleason|mitos\w+|mitotic \w+)\W{0,4}(of |is )?$"
)
_NO_COUNT = re.compile(r" ?(hpf|high.power|points)")
_CLEAR = re.compile(
    r"[ :,]*(?:(?:lymph|nodes?|sentinel|axillary|regional|examined|are|were|is),? ){0,5}"
    r"(?:negative|benign|free|uninvolved)"
    r"(?: *(?:[.;|(\n]|$)| (?:for|of) (?:tumou?r|carcinoma|malig|metast))"
)
_NONE_IN = re.compile(r"\b(no|negative for) [a-z ]{1,40} in $")
# A synoptic report gives each count a field.
_FIELDS = re.compile(
    r"(involved|positive|with tumou?r|with metastas[ie]s|examined): *(\d{1,2})(?![\w/%-]|\.\d)"
)
_UNIT = re.compile(r"[cm]m\b")
_SIDE = r"(?:\d{1,3}(?:(?:,| ?\.)\d+)?|(?<![\w.])\.\d+) ?"
_LENGTHS = re.compile(rf"(?:{_SIDE}(?:[cm]m)? ?[x\u00d7] ?){{0,2}}{_SIDE}$")
_AFTER_UNIT = re.compile(rf"\): *({_SIDE}(?:[x\u00d7] ?{_SIDE}){{0,2}})")
_TUMOUR = re.compile(r"tumou?r|mass\b|carcinoma|lesion|neoplasm")
_OTHER_LENGTH = re.compile(r"margin|from|away|depth|deep|node|specimen|segment")
NEARBY = 60
LARGEST_MM = 300


class Measurement(NamedTuple):
    """`start` and `end` place it in the report."""

    name: str
    value: float
    start: int
    end: int


def _counts(positive: int, examined: int, start: int, end: int) -> Iterator[Measurement]:
    if positive <= examined > 0:
        yield Measurement(POSITIVE_NODES, positive, start, end)
        yield Measurement(NODE_RATIO, positive / examined, start, end)


def _node_counts(text: str) -> Iterator[Measurement]:
    for second in _EXAMINED.finditer(text):
        first = _POSITIVE.search(text, max(second.start() - 20, 0), second.start())
        if not first or _SCORE.search(text, max(first.start() - 24, 0), first.start()):
            continue
        start, end = first.start(), second.end()
        if _NODES.search(text, max(start - NEARBY, 0), end + NEARBY // 2) and not _NO_COUNT.match(text, end):
            count, examined = (
                int(n) if n.isdigit() else NUMBER_WORDS.index(n) for n in (first[1], second[1])
            )
            clear = _CLEAR.match(text, end) or _NONE_IN.search(text, max(start - NEARBY, 0), start)
            # In "15 of 15 negative" it is the clear nodes that are counted.
            if not clear or not count:
                yield from _counts(count, examined, start, end)
            elif count == examined:
                yield from _counts(0, examined, start, end)


def _node_fields(text: str) -> Iterator[Measurement]:
    for one, other in pairwise(_FIELDS.finditer(text) if "examined:" in text else ()):
        positive, examined = sorted((one, other), key=lambda field: field[1] == "examined")
        together = other.start() - one.end() < NEARBY and positive[1] != examined[1] == "examined"
        if together and _NODES.search(text, max(one.start() - NEARBY, 0), other.end()):
            yield from _counts(int(positive[2]), int(examined[2]), *positive.span(2))


def _tumour_sizes(text: str) -> Iterator[Measurement]:
    for unit in _UNIT.finditer(text):
        named = _TUMOUR.search(text, max(unit.start() - NEARBY, 0), unit.end() + 12)
        lengths = named and _LENGTHS.search(text, max(unit.start() - 30, 0), unit.start())
        lengths = lengths or _AFTER_UNIT.match(text, unit.end())
        if named and lengths and not _OTHER_LENGTH.search(text, named.end(), unit.end() + 6):
            sides = re.findall(r"\d*\.?\d+", lengths[0].replace(",", ".").replace(" .", "."))
            if 0 < (size := max(map(float, sides)) * (10 if unit[0] == "cm" else 1)) <= LARGEST_MM:
                yield Measurement(TUMOUR_SIZE, size, lengths.start(), max(unit.end(), lengths.end()))


def measure(text: str) -> dict[str, Measurement]:
    """From lower-case text. A report repeats its counts in its summary, so the largest of each stands.

    >>> found = measure("tumour size: 2.2 x 1.5 cm. 3 of 15 lymph nodes. signed 4/15/09, page 5 of 6.")
    >>> {name: each.value for name, each in found.items()}
    {'share of nodes positive': 0.2, 'positive nodes': 3, 'tumour size, mm': 22.0}
    """
    found = sorted(
        [*_node_counts(text), *_node_fields(text), *_tumour_sizes(text)], key=lambda each: each.value
    )
    return {each.name: each for each in found}
