"""Request every data URL and reference link, and exit with a list of those that fail."""

import hashlib
import re
import sys
from collections.abc import Mapping
from pathlib import Path

import requests
from requests.adapters import HTTPAdapter, Retry

from bertprobe.data import senteval
from bertprobe.data.sources import sources
from bertprobe.models import elmo

TIMEOUT_SECONDS = 30
RETRY = Retry(total=3, backoff_factor=5, status_forcelist=(429, 500, 502, 503, 504), raise_on_status=False)

_DOCUMENT_PATTERNS = ("README.md", "book/**/*.md", "book/*.bib", "notebooks/*.py")
# The target of a Markdown link, or a BibTeX `url` field.
_LINK = re.compile(r"(?:\]\(|url\s*=\s*\{)(https?://(?:[^\s(){}#]|\([^\s()]*\))+)")


def list_data_urls() -> dict[str, str | None]:
    """Return the expected SHA-256 of each data URL, or None where none is published."""
    unpinned_urls = [senteval.get_complete_url(name) for name in senteval.FILES.values()] + [
        f"{elmo.OFFICIAL_ROOT}/{name}/elmo_{name}_{suffix}"
        for name in elmo.OFFICIAL.values()
        for suffix in ("options.json", "weights.hdf5")
    ]
    return {source.url: source.sha256 for source in sources().values()} | dict.fromkeys(unpinned_urls)


def list_reference_urls(root: Path) -> list[str]:
    paths = [path for pattern in _DOCUMENT_PATTERNS for path in root.glob(pattern)]
    return sorted({url for path in paths for url in _LINK.findall(path.read_text(encoding="utf-8"))})


def find_failures(checksums: Mapping[str, str | None]) -> dict[str, str]:
    """Return the cause for each URL that fails. A response's body is downloaded only if it has a checksum."""
    failures = {}
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=RETRY))
        for url, expected_sha256 in checksums.items():
            try:
                with session.get(url, stream=True, timeout=TIMEOUT_SECONDS) as response:
                    if not response.ok:
                        failures[url] = f"HTTP {response.status_code}"
                    elif expected_sha256 and hashlib.sha256(response.content).hexdigest() != expected_sha256:
                        failures[url] = f"SHA-256 is not {expected_sha256}"
            except requests.RequestException as error:
                failures[url] = type(error).__name__
    return failures


def check_urls(checksums: Mapping[str, str | None]) -> int:
    """Print each failure and a summary, and return the exit status."""
    failures = find_failures(checksums)
    for url, cause in failures.items():
        print(f"{url}: {cause}")
    print(f"{len(failures)} of {len(checksums)} URLs failed.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(check_urls(dict.fromkeys(list_reference_urls(Path(__file__).parents[1])) | list_data_urls()))
