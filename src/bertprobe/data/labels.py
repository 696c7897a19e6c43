"""Merge the different spellings of one class label."""

import re
import unicodedata
import warnings
from collections import Counter
from decimal import Decimal

from bertprobe.data.tables import normalize_name
from bertprobe.errors import InputError, excerpt

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]\d{1,3})?")
_ZERO_PADDED = re.compile(r"0\d+")
_FINAL_PERIOD = re.compile(r"(?<=[^\W\d_])\.\Z")
_MISSING_NUMBERS = {"nan", "na", "n/a", "null", "inf", "-inf"}


def merge_label_spellings(path: object, labels: list[str]) -> list[str]:
    """Replace labels that differ only in case, spacing, a final period or number format by the most frequent."""
    counts = Counter(labels)
    spellings: dict[str | Decimal, str] = {}
    replacements = {}
    for label in sorted(counts, key=lambda label: (-counts[label], len(label))):
        name = normalize_name(unicodedata.normalize("NFKC", label))
        key = Decimal(name) if _NUMBER.fullmatch(name) else _FINAL_PERIOD.sub("", name)
        if (spelling := spellings.setdefault(key, label)) == label:
            continue
        # `1.1` and `1.10`, or `7` and `007`, may be one number or two codes.
        if isinstance(key, Decimal) and (
            key != key.to_integral_value() or any(map(_ZERO_PADDED.fullmatch, (label, spelling)))
        ):
            raise InputError(
                f"{path} has the labels {spelling!r} and {label!r}, which are equal as numbers but may be different "
                "codes. Spell them identically if they are one class, or rename one."
            )
        replacements[label] = spelling
    non_numeric = {key for key in spellings if not isinstance(key, Decimal)}
    if non_numeric and non_numeric <= _MISSING_NUMBERS and len(non_numeric) < len(spellings):
        markers = sorted(spellings[key] for key in non_numeric)
        raise InputError(
            f"{path} has the missing-value markers {markers} among numeric labels. "
            "Delete those rows, or rename the label if it is a class."
        )
    if replacements:
        warnings.warn(f"Different spellings of a label were merged: {excerpt(replacements, 200)}", stacklevel=3)
    return [replacements.get(label, label) for label in labels]
