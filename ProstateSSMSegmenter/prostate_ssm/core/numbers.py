"""Numbers as people type them."""

import math
import re
import unicodedata

from prostate_ssm.errors import InputError


def parse_number(text: str) -> float | None:
    """Return the finite number in `text`, which may have a decimal point or comma, or else None."""
    text = unicodedata.normalize("NFKC", text).replace("−", "-")
    # A mark can only be one between thousands if it is a space, or if a different decimal mark follows.
    if grouped := re.fullmatch(r"-?\d{1,3}([ ,.'])\d{3}((?!\1)[.,]\d+)?", text):
        text = text.replace(grouped[1], "") if grouped[2] or grouped[1] in " '" else text
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def has_ambiguous_comma(text: str) -> bool:
    """Return whether the comma in `text` may be a decimal or a thousands separator, as in 1,200."""
    return bool(re.fullmatch(r"[1-9]\d{0,2},\d{3}", text))


def parse_psa(text: str) -> float | None:
    """Return the PSA in ng/mL from `text`, which may include the unit, or None if it is blank."""
    number = re.sub(r"\s*(ng/ml|[uµμ]g/l)$", "", text.strip(), flags=re.IGNORECASE)
    if not number:
        return None
    if has_ambiguous_comma(number):
        raise InputError(f"The PSA {number} could have a decimal comma or a thousands one: type it without.")
    psa = parse_number(number)
    if psa is None or psa < 0:
        raise InputError("The PSA must be a number of ng/mL, such as 6.5.")
    return psa
