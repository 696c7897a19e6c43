"""The sentences of SemEval STS 2012-2016."""

from bertprobe.data.sources import fetch

# This order of the 2016 sets gives Ethayarajh's order of words.
_SETS_2016 = ("postediting", "question-question", "headlines", "answer-answer", "plagiarism")


def read_sts() -> list[str]:
    """Ethayarajh's corpus: both sentences of each scored pair, with double quotes deleted and repeats kept."""
    rows = [row[2:] for row in _rows("sts/sts.csv")[1:]]
    rows += [row for name in _SETS_2016 for row in _rows(f"sts/2016/{name}.test.tsv")]
    return [sentence.replace('"', "") for row in rows if row and row[0].strip() for sentence in row[1:3]]


def _rows(name: str) -> list[list[str]]:
    # No CSV quoting: the quotes in these files are often unbalanced.
    return [line.split("\t") for line in fetch(name).read_text(encoding="utf-8").split("\n")]
