"""Reddit text: answers from r/explainlikeimfive, and the top posts of eleven discussion forums."""

import gzip
import html
import json
import re

import pandas as pd

from bertprobe.data.sources import fetch, listed

_QUOTED_LINE = re.compile(r"^\s*>.*", re.MULTILINE)
_EMPHASIS = re.compile(r"\*+|~~")


def read_reddit() -> list[str]:
    """Every title, post and answer, without quoted lines or marks of emphasis. The text is unmoderated."""
    texts = []
    for name in listed("reddit-eli5c/*"):
        for post in json.loads(gzip.decompress(fetch(name).read_bytes())):
            texts += [post["title"], post["selftext"], *post["answers"]["text"]]
    for name in listed("reddit-top/*"):
        texts += pd.read_csv(fetch(name), usecols=["title", "selftext"], dtype=str).stack().dropna().tolist()
    return [_EMPHASIS.sub("", _QUOTED_LINE.sub("", html.unescape(text))) for text in texts if text]
