"""Which words of a report are denied: NegEx (Chapman et al., 2001), and the fields of synoptic reports."""
# ruff: noqa: SIM905

from dataclasses import dataclass

import numpy as np

ENDS = [*".;|?\n", "but", "however", "except", "although"]
NEGATES_AFTER = "no not without absence neither nor".split()
# These stand on either side of what they deny, as in "negative margins" and "margins negative".
ADJECTIVES = "negative free uninvolved".split()
NEGATES_BEFORE = "absent none nil n/a".split()
# After a heading's colon, these too say that nothing was found.
NOT_FOUND = "0 cannot unknown equivocal indeterminate mx pmx".split()
FOUND = "identified seen present detected noted found observed demonstrated evident appreciated".split()
# After "not", these show that what is denied came before.
AFTER_NOT = "involved applicable specified mentioned assessed definitely definitively clearly".split()
AFFIRMS = "yes positive involved present".split()
# As in "no special type", which denies nothing.
IDIOMS = "special otherwise only".split()
# In "carcinoma ER negative" only the marker is denied.
MARKERS = "er pr her hpv ebv receptor receptors triple".split()
FILLERS = "a an and are as at be by for from in is it of on or the this to was were with which".split()
# A line that ends in one of these was wrapped, or has its value on the next.
UNFINISHED = ": and for of or with without".split()
REACH = 6


def _last(marks: np.ndarray) -> np.ndarray:
    """The place of the latest mark, up to each token."""
    return np.maximum.accumulate(np.arange(1, len(marks) + 1, dtype=np.int32) * marks) - 1


def _after(triggers: np.ndarray, ends: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Which tokens follow a trigger within a few `counted` ones, with no end between."""
    trigger, seen = _last(triggers), np.cumsum(counted, dtype=np.int32)
    return (trigger > _last(ends)) & (seen - seen.take(trigger) <= REACH)


def _before(triggers: np.ndarray, ends: np.ndarray, counted: np.ndarray) -> np.ndarray:
    return _after(triggers[::-1], ends[::-1], counted[::-1])[::-1]


def _previous(marks: np.ndarray) -> np.ndarray:
    return np.concatenate([marks[:1] & False, marks[:-1]])


def _next(marks: np.ndarray) -> np.ndarray:
    return _previous(marks[::-1])[::-1]


@dataclass(frozen=True)
class Clauses:
    """For each token: whether it is `kept` as a word, whether it is `negated`, and its clause's `number`."""

    kept: np.ndarray
    negated: np.ndarray
    number: np.ndarray

    @classmethod
    def of(cls, word: np.ndarray, words: list[str], last_tokens: np.ndarray) -> "Clauses":
        """`word` is each token's place in `words`. `last_tokens` end the reports."""
        place = {each: at for at, each in enumerate(words)}

        def among(*choices: str) -> np.ndarray:
            chosen = np.zeros(len(words), dtype=bool)
            chosen[[place[each] for each in choices if each in place]] = True
            return chosen.take(word)

        def follows(marks: np.ndarray) -> np.ndarray:
            """Across any line breaks."""
            return _previous(marks[_last(~breaks)])

        breaks, colon, comma, found = among("\n"), among(":"), among(","), among(*FOUND)
        breaks |= among(".") & _previous(colon)
        breaks[last_tokens] = False
        denial, adjective = among(*NEGATES_AFTER) & ~_next(among(*IDIOMS)), among(*ADJECTIVES)
        usable = np.array([each[0].isalpha() or (each.isdigit() and len(each) == 1) for each in words], bool)
        kept = usable[word] & ~among(*ENDS, *NEGATES_AFTER, *ADJECTIVES, *NEGATES_BEFORE, *FILLERS, *FOUND)
        stops = among(*ENDS) & ~(breaks & follows(among(*UNFINISHED)))
        pauses = stops | comma

        governs = adjective & _next(among("for", "of", "from", "by"))
        qualifies = adjective & ~governs & _next(kept) & _previous(kept)
        backward = among(*NEGATES_BEFORE) | (denial & _next(pauses | found | among(*AFTER_NOT)))
        backward |= adjective & ~governs & ~_next(kept)
        forward = (denial | adjective) & ~backward & ~qualifies
        answers = follows(colon)
        backward |= answers & (denial | adjective | among(*NOT_FOUND))
        # "Not identified" may have a line to itself, under its heading.
        alone = backward & _previous(stops) & (_next(stops) | (_next(found) & _next(_next(stops))))
        stops &= ~_before(alone, ~(breaks | among(".") | alone), kept)
        stops[last_tokens] = True

        listing = _before(among("or", "nor", "and"), stops | among("with"), kept)
        listing |= _previous(invasion := among("invasion")) & _before(invasion & _next(pauses), stops, kept)
        affirms = (among(*AFFIRMS) | found) & ~_previous(denial) & ~_previous(_previous(denial) & ~kept)
        negated = _after(forward, stops | colon | (comma & ~listing), kept)
        negated &= ~_before(affirms & answers, pauses | forward, kept)
        # One field ends at its own answer, even on the same line.
        earlier_field = (affirms & ~negated & (answers | found)) | _next(among(*MARKERS))
        negated |= _before(backward, stops | (comma & ~_next(backward)) | earlier_field, kept)
        negated |= _next(qualifies) | (_previous(denial) & among(*AFTER_NOT))
        return cls(kept, negated, np.cumsum(stops))
