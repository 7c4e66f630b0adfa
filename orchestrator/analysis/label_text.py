"""Labels as a report prints them."""

import numpy as np


def format_label(label: object) -> str:
    if isinstance(label, bool | np.bool_):
        return str(label).lower()
    return f"{round_label(label):.9g}" if isinstance(label, float) else str(label)


def round_label(label: float) -> float:
    """A label as typed, or to four digits if it was computed, as on a geometric axis."""
    return label if float(f"{label:.9g}") == float(f"{label:.14g}") else float(f"{label:.4g}")
