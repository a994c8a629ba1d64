"""The words and pairs of words in reports, each affirmed or negated, found for all reports at once."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from prognosa.modalities.text.negation import Clauses

# Words, staging codes, single digits and marks. Longer numbers could be dates or record numbers.
TOKEN = re.compile(r"[ycpr]{0,2}[tnmg][0-4][a-d]?(?![0-9])|n/a\b|[^\W\d_]+|\d[\d.,/-]*\d|[\d.,;:|?\n]")
SPELLINGS = {"tumour": "tumor", "nodes": "node", "margins": "margin", "metastases": "metastasis"}
NEGATED = "no "


def lower(text: str) -> str:
    """In lower case, with every character in its place. A request's JSON may hold halves of characters."""
    return (
        text.replace("\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}", "i")
        .lower()
        .encode(errors="replace")
        .decode()
    )


def _tokens(texts: Sequence[str]) -> tuple[np.ndarray, list[str], np.ndarray]:
    """Each token's number among the distinct words, those words, and how many tokens each report has.

    No token spans a space, so the slow expression need only see each distinct run between spaces.
    """
    padded = pa.array([lower(text).replace("\n", " \n ") + " ." for text in texts], pa.large_string())
    split = pc.split_pattern(padded, " ")
    runs = split.flatten().dictionary_encode()
    found = [
        [SPELLINGS.get(each, each) for each in TOKEN.findall(run)] for run in runs.dictionary.to_pylist()
    ]
    numbers, words = pd.factorize(np.fromiter(chain(*found), object))
    lengths, run = np.fromiter(map(len, found), int), runs.indices.to_numpy()
    ends = np.cumsum(lengths[run])
    places = np.repeat(np.cumsum(lengths)[run] - ends, lengths[run]) + np.arange(ends[-1] if len(ends) else 0)
    return numbers[places], words.tolist(), np.diff(ends[split.offsets.to_numpy()[1:] - 1], prepend=0)


@dataclass(frozen=True)
class Lexicon:
    """Phrases as numbers, since few of a corpus's are ever needed as text."""

    words: list[str]

    def code(self, first: np.ndarray, second: np.ndarray, negated: np.ndarray) -> np.ndarray:
        """Of these words' positions. A phrase of one word has `len(words)` as its second."""
        return (first * (len(self.words) + 1) + second) * 2 + negated

    def phrase(self, code: int) -> str:
        first, second = divmod(code // 2, len(self.words) + 1)
        return NEGATED * (code % 2) + " ".join([self.words[first], *self.words[second : second + 1]])

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {word: at for at, word in enumerate([*self.words, ""])}

    def codes(self, phrases: Iterable[str]) -> np.ndarray:
        """Negative for a phrase with a word that is not here."""
        parts = [
            (*each.removeprefix(NEGATED).partition(" ")[::2], each.startswith(NEGATED)) for each in phrases
        ]
        known = self._positions.get
        first, second, negated = (
            np.array([(known(a, -1), known(b, -1), no) for a, b, no in parts], int).reshape(-1, 3).T
        )
        return np.where(np.minimum(first, second) < 0, -1, self.code(first, second, negated))


@dataclass(frozen=True)
class Mentions:
    """Each time that a phrase occurs: its `code`, its report, and its first and last token there."""

    lexicon: Lexicon
    code: np.ndarray
    report: np.ndarray
    first: np.ndarray
    last: np.ndarray

    @classmethod
    def find(cls, texts: Sequence[str]) -> Mentions:
        word, words, sizes = _tokens(texts)
        clauses = Clauses.of(word, words, np.cumsum(sizes) - 1)
        at, clause, negated, count = np.flatnonzero(clauses.kept), clauses.number, clauses.negated, len(words)
        single = at[np.array([len(each) > 1 for each in words], bool)[word[at]]]
        paired = (clause[at[:-1]] == clause[at[1:]]) & (negated[at[:-1]] == negated[at[1:]])
        first, last = np.concatenate([single, at[:-1][paired]]), np.concatenate([single, at[1:][paired]])
        second = np.where(first == last, count, word[last])
        report = np.repeat(np.arange(len(texts)), sizes)[first]
        start = (np.cumsum(sizes) - sizes)[report]
        lexicon = Lexicon(words)
        return cls(
            lexicon, lexicon.code(word[first], second, negated[first]), report, first - start, last - start
        )


def spans(text: str, phrases: Sequence[str]) -> list[tuple[int, int, str]]:
    """Where in one report each mention of these phrases starts and ends.

    >>> spans("No sign of invasion. Invasion of fat.", ["invasion", "no invasion"])
    [(11, 19, 'no invasion'), (21, 29, 'invasion')]
    """
    mentions, places = Mentions.find([text]), [token.span() for token in TOKEN.finditer(lower(text))]
    wanted = dict(zip(mentions.lexicon.codes(phrases).tolist(), phrases, strict=True))
    found = zip(mentions.first.tolist(), mentions.last.tolist(), mentions.code.tolist(), strict=True)
    return [
        (places[first][0], places[last][1], wanted[code]) for first, last, code in found if code in wanted
    ]
