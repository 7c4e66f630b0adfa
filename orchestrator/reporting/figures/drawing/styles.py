"""Our matplotlib style, and a user's over it."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.errors import InputError, suggest

PAPER_STYLE = Path(__file__).parent / "paper.mplstyle"
RAMP_END = 0.82  # viridis ends in a yellow too pale for paper


def styled(style: Mapping[str, Any]) -> AbstractContextManager[None]:
    import matplotlib.style

    # Escaping assumes mathtext, so a style may not switch TeX on.
    fixed = {"text.usetex": False, "text.parse_math": True}
    return matplotlib.style.context(["default", PAPER_STYLE, {**style, **fixed}])


def ramp(style: Mapping[str, Any], count: int) -> list[str]:
    """Colours for a hue's numbers: along the style's colour map, or else from its own colours."""
    from matplotlib import colormaps, colors

    own = style["axes.prop_cycle"].by_key().get("color") if "axes.prop_cycle" in style else None
    places = np.linspace(0, 1, count)
    if not own or "image.cmap" in style:
        chosen = colormaps[style.get("image.cmap", "viridis")](RAMP_END * places)
    elif count <= len(own):
        chosen = own[:count]
    else:
        stops = own * 2 if len(own) == 1 else own
        chosen = colors.LinearSegmentedColormap.from_list("", stops)(places)
    return [colors.to_hex(colour) for colour in chosen]


def read_style(path: Path | None) -> Mapping[str, Any]:
    if path is None:
        return {}
    import matplotlib

    try:
        style = matplotlib.rc_params_from_file(path, fail_on_error=True, use_default_template=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not a usable matplotlib style: {error}") from None
    if not style:
        raise InputError(f"{path} sets no matplotlib option. Write lines such as `font.size: 10`.")
    if style.get("image.cmap", "viridis") not in matplotlib.colormaps:
        hint = suggest(style["image.cmap"], matplotlib.colormaps)
        raise InputError(f"{path} names the colour map {style['image.cmap']}. {hint}")
    return {str(key): value for key, value in style.items()}
