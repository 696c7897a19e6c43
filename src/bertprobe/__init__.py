"""Re-run the classic studies of what BERT knows, on any model and any text."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bertprobe import source_hash as source_hash  # hashes the source before any other module is imported

if TYPE_CHECKING:
    from bertprobe.data.treebank_files import read_conllu as read_conllu
    from bertprobe.data.user_files import read_labelled as read_labelled
    from bertprobe.data.user_files import read_sentences as read_sentences
    from bertprobe.methods.contextuality import contextuality as contextuality
    from bertprobe.methods.fine_tuning import fine_tune as fine_tune
    from bertprobe.methods.layer_similarity import compare_layers as compare_layers
    from bertprobe.methods.minimal_pairs import evaluate_minimal_pairs as evaluate_minimal_pairs
    from bertprobe.methods.probing import probe as probe
    from bertprobe.methods.structural_probe import probe_structure as probe_structure
    from bertprobe.methods.text_classifier import load_classifier as load_classifier
    from bertprobe.methods.word_probes import probe_words as probe_words
    from bertprobe.models.elmo import load_elmo as load_elmo
    from bertprobe.models.loading import load as load

__version__ = "0.1.0"

# Resolved on first use: PyTorch and Transformers take seconds to import.
_HOMES = {
    "compare_layers": "methods.layer_similarity",
    "contextuality": "methods.contextuality",
    "evaluate_minimal_pairs": "methods.minimal_pairs",
    "fine_tune": "methods.fine_tuning",
    "load": "models.loading",
    "load_classifier": "methods.text_classifier",
    "load_elmo": "models.elmo",
    "probe": "methods.probing",
    "probe_structure": "methods.structural_probe",
    "probe_words": "methods.word_probes",
    "read_conllu": "data.treebank_files",
    "read_labelled": "data.user_files",
    "read_sentences": "data.user_files",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bertprobe' has no attribute {name!r}")
    return getattr(import_module(f"bertprobe.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
