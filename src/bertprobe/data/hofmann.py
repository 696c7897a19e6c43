"""The word lists of Hofmann et al. (2020), and our own grouping of their affixes."""

from bertprobe.data.sources import fetch

# Model-labelled: each affix under its commonest use. The variants im-, il-, ir- and -ise are never labels.
PREFIX_MEANINGS = {
    "negation": "non mal mis pseudo de un in",
    "size or degree": "arch hyper mega mini out over sub super ultra under extra",
    "attitude": "anti contra counter pro co auto vice",
    "place": "inter intra pan trans sur",
    "time": "fore neo post pre proto re ex",
    "number": "demi mono multi poly semi tri bi di",
}
SUFFIX_CLASSES = {
    "abstract noun": "age ance dom ery hood ism ness ship ation ment ity",
    "person or thing": "eer ess ette let ling ster ian ist ite ant ee or er",
    "adjective": "ful less ese an ial al ic ish ous able ive y",
    "verb": "ate en ify ize",
    "adverb": "ly ward wise",
}


def read_lists() -> list[list[str]]:
    """The prefixes, the suffixes and the bases, in the order that the segmenter tries them."""
    names = ("prefixes", "suffixes", "core")
    return [fetch(f"dagobert-lists/bert_{name}.txt").read_text(encoding="utf-8").split() for name in names]


def group_of(groups: dict[str, str]) -> dict[str, str]:
    """One of the two tables above, by affix."""
    return {affix: group for group, affixes in groups.items() for affix in affixes.split()}


#: Macro MRR as a mean over the paper's seven bins, for DagoBERT, BERT+, BERT and the LSTM. Recalled, not checked.
RECALLED_MRR = {
    ("SHARED", "P"): (0.728, 0.614, 0.272, 0.623),
    ("SHARED", "S"): (0.774, 0.667, 0.299, 0.695),
    ("SHARED", "PS"): (0.682, 0.548, 0.132, 0.635),
    ("SPLIT", "P"): (0.398, 0.333, 0.273, 0.131),
    ("SPLIT", "S"): (0.421, 0.372, 0.289, 0.162),
    ("SPLIT", "PS"): (0.225, 0.164, 0.170, 0.041),
}
