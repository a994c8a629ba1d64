"""Numbers inside sentences."""


def stated_p(p: float) -> str:
    """With as many places as it takes not to round across 0.05.

    >>> stated_p(0.0004), stated_p(0.012), stated_p(0.0499), stated_p(0.31)
    ('p < 0.001', 'p = 0.012', 'p = 0.0499', 'p = 0.31')
    """
    if p < 0.001:
        return "p < 0.001"
    return f"p = {min(p, 0.0499):.4f}" if 0.0495 <= p < 0.05 else f"p = {p:.{3 if p < 0.1 else 2}f}"


def counted(number: int, noun: str) -> str:
    """
    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
