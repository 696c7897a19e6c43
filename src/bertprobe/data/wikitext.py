"""WikiText, as articles of sentences."""

import re

from bertprobe.data.sources import fetch

_FILES = {"train": "train_head.tokens.txt", "valid": "valid.raw.txt", "test": "test.raw.txt"}
# Without the blank lines around it, a few lines of tables would pass for titles.
_TITLE = re.compile(r"^ \n = [^=\n].* = \n \n", re.MULTILINE)


def read_wikitext(split: str) -> list[list[str]]:
    """The articles of "train" (the head of WikiText-103's), "valid" or "test", without headings.

    Marks inside words and numbers are joined up again. The training file's `<unk>`, for a rare word, is left as it is.
    """
    text = fetch(f"wikitext/{_FILES[split]}").read_text(encoding="utf-8").rpartition("\n")[0]  # train stops mid-word
    articles = []
    for article in _TITLE.split(re.sub(r" @([-,.])@ ", r"\1", text))[1:]:
        paragraphs = [line for line in map(str.strip, article.split("\n")) if line and not line.startswith("=")]
        articles.append([sentence for line in paragraphs for sentence in re.split(r"(?<= \.) ", line)])
    return articles


def read_plain_articles(split: str) -> list[str]:
    """Each article as ordinary prose, without the spaces that the corpus puts round punctuation."""
    texts = (re.sub(r'" (.*?) "', r'"\1"', " ".join(sentences)) for sentences in read_wikitext(split))
    return [re.sub(r" (?=[.,;:!?%)\]]|'s\b|'t\b)|(?<=[(\[$]) ", "", text) for text in texts]


def read_raw_test() -> str:
    """The test file as perplexity is usually measured on it: its rows, blank ones empty, joined by two line breaks."""
    rows = fetch("wikitext/test.raw.txt").read_text(encoding="utf-8").splitlines(keepends=True)
    return "\n\n".join(row if row.strip() else "" for row in rows)
