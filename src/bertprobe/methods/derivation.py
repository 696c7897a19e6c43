"""Taking a derived word apart, and spelling one from its parts."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_LABELS = {"im": "in", "il": "in", "ir": "in", "ise": "ize"}
_VOWELS = "aeiou"
# Spellings that no rule gives, by the parts written together. In the last few, in- means "into".
_EXCEPTIONS = {
    **{word: word for word in ("acreage", "mileage", "hobbyist", "lobbyist")},
    **{"aweful": "awful", "dayly": "daily", "wholely": "wholly"},
    **{word: word for word in ("inborn", "inbound", "inbred", "inbuilt", "inlaid", "inland", "inmate", "input")},
}
_DOUBLED = re.compile(r"[aeiou](.)\1$")
_SHORT_SYLLABLE = re.compile(r"y?(?:[^aeiouy]|qu)*[aeiou][bdgklmnprtv]")
# Where a suffix is not simply added: the end of the base, the suffix, and what replaces that end. The first that fits.
_JOINS = [
    ("ify", "ation|ate", "ific"),
    ("(?<=ap|im|ti)ply", "ation", "plic"),
    ("ate", "ation", ""),
    ("(?<=[aeiou].[aeiou].)ate", "able", ""),
    ("(?<=[ior])ous", "ity", "os"),
    ("(?<=[^aeiou]i)c", "y|er", "ck"),
    ("(?<=^tru)e|(?<=du)e|(?<=rgu)e", "ly|ment", ""),
    ("fer", "able|ance|ee", "fer"),
    ("(?<=^[^aeiou]{2})y", "ness|ly|er", "y"),
    ("(?<=[aiou]b)le", "ity", "il"),
    ("(?<=[bcdgkpt])le|(?<=l)l", "ly", ""),
    ("(?<!publ)ic", "ly", "ical"),
    ("(?<=[^aeiou])y", "ism|ist|ize|ic|ial|ian|ite|ify|ity", ""),
    ("(?<=[^aeiou])y", "ness|ful|less|ly|ment|hood|ous|er|able|ance|ant|al|age|ation|an", "i"),
    ("(?<=[cg])e", "able|ous", "e"),
    ("(?<=e)e", "[aioy].*", "e"),
    ("e", "[aeiouy].*", ""),
]


class Analysis(NamedTuple):
    """The parts of a word, each in the order in which they are written."""

    prefixes: tuple[str, ...]
    base: str
    suffixes: tuple[str, ...]

    def __str__(self) -> str:
        return " + ".join([*self.prefixes, self.base, *self.suffixes])


class Lexicon:
    """The affixes, in the order in which to try them, and the words that count as bases."""

    def __init__(self, prefixes: Sequence[str], suffixes: Sequence[str], bases: Iterable[str]) -> None:
        self.prefixes, self.bases = tuple(prefixes), dict.fromkeys(bases)
        self.suffixes = tuple(suffix for suffix in suffixes if suffix != "abil")  # only a stage in undoing "-ability"

    def segment(self, word: str) -> Analysis | None:
        """Strip suffixes until a base is left. Failing that, strip one prefix and try again. No going back."""
        prefixes: list[str] = []
        while (found := self._strip_suffixes(word)) is None:
            prefix = next((prefix for prefix in self.prefixes if word.startswith(prefix)), None)
            if prefix is None:
                return None
            word = word.removeprefix(prefix)
            prefixes.append(_LABELS.get(prefix, prefix))
        return Analysis(tuple(prefixes), *found)

    def _strip_suffixes(self, form: str) -> tuple[str, tuple[str, ...]] | None:
        suffixes: tuple[str, ...] = ()
        while True:
            spellings = [form]
            if suffixes and len(form) >= 3 and form[-1] in "bdgptkmnlrszfv":
                spellings += [f"{form}e"] * (suffixes[0][0] in _VOWELS)  # scal-able
                spellings += [form[:-1]] * bool(_DOUBLED.search(form))  # stopp-able
            if base := next((spelling for spelling in spellings if spelling in self.bases), None):
                return base, suffixes
            if not form.endswith(self.suffixes):
                return None
            suffix = next(suffix for suffix in self.suffixes if form.endswith(suffix))
            form, suffixes = form.removesuffix(suffix), (_LABELS.get(suffix, suffix), *suffixes)
            if suffix in ("ation", "ate") and form.endswith("ific"):
                form = f"{form[:-2]}y"
            elif suffix == "ness" and form.endswith("i"):
                form = f"{form[:-1]}y"
            elif form.endswith("abil"):
                form = f"{form[:-2]}le"

    def spell(self, prefix: str, base: str, suffix: str) -> str:
        """The usual spelling of a derivative. Either affix may be empty."""
        prefix, suffix = _LABELS.get(prefix, prefix), _LABELS.get(suffix, suffix)
        if irregular := _EXCEPTIONS.get(prefix + base + suffix):
            return irregular
        word = self._stem(base, suffix) + suffix
        if prefix == "in":
            prefix = {"b": "im", "m": "im", "p": "im", "l": "il", "r": "ir"}.get(base[0], "in")
        needs_hyphen = prefix in ("ex", "vice") or (base[0] in _VOWELS and prefix.endswith(base[0]))
        return f"{prefix}{'-' * needs_hyphen}{word}"

    def _stem(self, base: str, suffix: str) -> str:
        for ending, suffixes, replacement in _JOINS:
            if re.fullmatch(suffixes, suffix) and (match := re.search(f"(?:{ending})$", base)):
                return base[: match.start()] + replacement
        # Doubling depends on stress, which an inflected form gives away: "forgetting", but "visiting".
        longer = base + base[-1]
        if suffix in ("able", "er", "ance", "age", "ee") and {f"{longer}ing", f"{longer}ed"} & self.bases.keys():
            return longer
        return longer if suffix.startswith(tuple(f"{_VOWELS}y")) and _SHORT_SYLLABLE.fullmatch(base) else base
