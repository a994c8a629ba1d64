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


def risk_in(given: float | str) -> float:
    """NaN if it is none.

    >>> risk_in("20%"), risk_in(0.2), risk_in("high")
    (0.2, 0.2, nan)
    """
    try:
        return float(str(given).rstrip("% ")) / (100 if "%" in str(given) else 1)
    except ValueError:
        return float("nan")
