"""The published notebooks: their repository address, Colab metadata, and the links to them."""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import nbformat

from bertprobe.publish import export
from bertprobe.publish.chapters import with_live_forms

PUBLISHED_BRANCH = "gh-pages"  # Colab opens notebooks from a branch, not from a Pages site
_COLAB_METADATA = {"accelerator": "GPU", "colab": {"gpuType": "T4"}}
_WARNING_FILTER = """

import warnings

warnings.filterwarnings("ignore", "IProgress not found")  # plain progress bars will do"""


class Repository(NamedTuple):
    """The project's git address, and the commit being built. Each is empty if unknown."""

    url: str
    commit: str = ""

    @classmethod
    def find(cls, configured_url: str, checkout: Path = Path()) -> "Repository":
        """Use GitHub Actions' environment if it is set, otherwise `configured_url` and the HEAD of `checkout`."""
        if name := os.environ.get("GITHUB_REPOSITORY"):
            server = os.environ.get("GITHUB_SERVER_URL", "https://github.com")
            return cls(f"{server}/{name}", os.environ.get("GITHUB_SHA", ""))
        return cls(configured_url.rstrip("/"), _read_head_commit(checkout))

    @property
    def github_name(self) -> str | None:
        match = re.fullmatch(r"https://github\.com/([^/]+/[^/]+?)(?:\.git)?", self.url)
        return match[1] if match else None


def _read_head_commit(checkout: Path) -> str:
    if not (checkout / ".git").exists():  # in a source archive, git would report an enclosing repository's HEAD
        return ""
    command = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
    return subprocess.run(command, cwd=checkout, stdout=subprocess.PIPE, text=True).stdout.strip()


def render_notebook_links(chapter: str, repository: Repository) -> str:
    links = {"Download the notebook": f'href="../../notebooks/{chapter}.ipynb" download'}
    if name := repository.github_name:
        published = f"{name}/blob/{PUBLISHED_BRANCH}/notebooks/{chapter}.ipynb"
        links["Open in Colab"] = f'href="https://colab.research.google.com/github/{published}"'
    links["Slides"] = f'href="../../slides/{chapter}.html"'
    links["Glossary"] = 'href="../glossary.html"'
    return f'<p class="notebook-links">{" ".join(f"<a {target}>{text}</a>" for text, target in links.items())}</p>'


def build_published_notebook(stored_path: Path, repository: Repository) -> str:
    """Return the stored notebook with a GPU request, runnable forms, and an install cell pinned to the commit."""
    notebook = with_live_forms(nbformat.read(stored_path, as_version=4))
    notebook.metadata.update(_COLAB_METADATA)
    install_cell = notebook.cells[0]
    if repository.url:
        address = f"{repository.url}@{repository.commit}" if repository.commit else repository.url
        install_cell.source = install_cell.source.replace('REPOSITORY = ""', f"REPOSITORY = {address!r}")
    elif repository.commit:
        hint = f'# To install the version that built this notebook, use "ADDRESS@{repository.commit}".'
        install_cell.source = install_cell.source.replace('REPOSITORY = ""', f'{hint}\nREPOSITORY = ""')
    install_cell.source += _WARNING_FILTER
    return export.to_ipynb(notebook)
