"""Numbers as reports and tables print them."""

import json
import math
from typing import Any


def figure(value: float, digits: int = 3) -> str:
    """A number to a few digits, without an exponent where it is large.

    >>> figure(3271.4), figure(0.012345), figure(14.2, 2)
    ('3,271', '0.0123', '14')
    """
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:.{digits}g}"


def with_error(value: float, error: float) -> str:
    """A number and its error, to the same decimal place.

    >>> with_error(3370.2, 4.8), with_error(2.2, 0.012), with_error(1.25e-9, 4e-11), with_error(5, 0)
    ('3,370 ± 5', '2.200 ± 0.012', '(1.25 ± 0.04)e-9', '5 ± 0')
    """
    if not error > 0:
        return f"{figure(value)} ± 0"
    # An error whose first digit is 1 keeps a second one.
    places = max(-math.floor(math.log10(error / 2)), 0)
    if places > 6 and 0 < abs(value) < 1e-3:
        power = math.floor(math.log10(abs(value)))
        return f"({with_error(value / 10**power, error / 10**power)})e{power}"
    return f"{value:,.{places}f} ± {error:,.{places}f}"


def spelt(value: Any) -> str:
    """A setting's value, as a job file could give it."""
    return (
        value if isinstance(value, str) else f"{value:g}" if isinstance(value, float) else json.dumps(value)
    )
