"""Loading a model by hub name or from a folder, with errors that say what to do."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any

import torch
import transformers
from huggingface_hub.errors import GatedRepoError, LocalEntryNotFoundError, RepositoryNotFoundError

from bertprobe.errors import BertprobeError, InputError, LoadError, check_choice
from bertprobe.models.kernels import Precision, choose_device, fuse_activations
from bertprobe.models.revisions import get_revision, register_load
from bertprobe.models.transformer import Model

_loading_lock = Lock()  # loading seeds the random generator of the whole process


def load(
    name: str | os.PathLike[str],
    device: str | torch.device | None = None,
    precision: Precision = "float32",
    untrained: bool = False,
    seed: int = 0,
) -> Model:
    """An encoder or a decoder, from the Hugging Face hub or a folder. No remote code is run.

    `device` is a GPU if there is one. With `precision="bfloat16"` or `"float16"` the matrix products run at that
    precision and the residual stream in float32.
    `untrained=True` gives the same architecture with weights drawn from `seed`.
    """
    check_choice("precision", precision, Precision)
    chosen_device = choose_device(device)
    source = os.path.expanduser(name)
    if os.path.isfile(source):
        raise LoadError(f"{source} is a file. Pass the folder that holds the model and its tokenizer.")
    with _loading_lock, explaining(source):
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        builder, is_decoder = choose_builder(source, config)
        config.use_cache = False
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        check_tokenizer(source, tokenizer, config.vocab_size)
        options = {"dtype": torch.float32, "trust_remote_code": False}
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)  # a missing head is drawn too, and is part of the cache key
            if untrained:
                network, missing = builder.from_config(config, **options), []
            else:
                network, report = builder.from_pretrained(source, config=config, output_loading_info=True, **options)
                missing = sorted(report["missing_keys"])
    _check_body(source, network, missing)
    fuse_activations(network)
    label, revision = identify(source, untrained, seed)
    with explaining(source):
        return Model(
            label,
            network.to(chosen_device).eval(),
            tokenizer,
            revision=revision,
            is_decoder=is_decoder,
            has_head=network is not network.base_model and not missing,
            precision=precision,
        )


def identify(source: str, untrained: bool = False, seed: int = 0) -> tuple[str, str]:
    """The name and the revision under which a loaded model is recorded."""
    register_load(source)
    label, revision = Path(source).resolve().name if os.path.isdir(source) else source, get_revision(source)
    return (f"{label} (untrained)", f"{revision}, seed {seed}") if untrained else (label, revision)


def choose_builder(source: str, config: Any) -> tuple[Any, bool]:
    """The class that loads this model with its language-model head, and whether it reads left to right."""
    if getattr(config, "is_encoder_decoder", False):
        raise InputError(f"{source} is an encoder-decoder. Choose an encoder like BERT or a decoder like GPT-2.")
    if getattr(config, "word_embed_proj_dim", config.hidden_size) != config.hidden_size:
        raise InputError(f"The layers of {source} differ in width, so they do not fit one array. Choose another size.")
    if type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False):
        return transformers.AutoModelForMaskedLM, False
    if type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        return transformers.AutoModelForCausalLM, True
    return transformers.AutoModel, False


def check_tokenizer(source: str, tokenizer: Any, n_embeddings: int) -> None:
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise LoadError(f"The tokenizer of {source} gives no character offsets. Choose a model with a tokenizer.json.")
    # Given no tokenizer files, Transformers builds one that reads every word as unknown.
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise LoadError(f"{source} has no tokenizer files. Save the tokenizer there with tokenizer.save_pretrained.")
    if tokenizer.vocab_size > n_embeddings:
        raise LoadError(f"The tokenizer in {source} has more tokens than the model. Save the model's own tokenizer.")


def _check_body(source: str, network: Any, missing: list[str]) -> None:
    """Transformers fills missing weights at random. That is harmless only in a head, which we then never use."""
    prefix = "" if network is network.base_model else f"{network.base_model_prefix}."
    if lacking := [key for key in missing if key.startswith(prefix) and "pooler" not in key]:
        raise LoadError(f"{source} lacks {len(lacking)} of its weights, such as {lacking[0]}. Save or fetch it again.")


@contextmanager
def explaining(source: str) -> Iterator[None]:
    """Hush the reports on unused weights and on retries, and turn a failure into short advice."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ("transformers", "huggingface_hub"))}
    for logger in levels:
        logger.setLevel(logging.ERROR)
    try:
        yield
    except BertprobeError:
        raise
    except Exception as error:
        raise LoadError(f"Cannot load {source!r}: {_advice(source, error)}") from None
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def _advice(source: str, error: Exception) -> str:
    detail = str(error).strip().split("\n")[0][:200]
    if "trust_remote_code" in str(error):
        return "it needs code of its own, which bertprobe does not run. Choose a model built into Transformers."
    if os.path.isdir(source):
        return f"a file in that folder is missing or damaged. Save the model and its tokenizer again. ({detail})"
    if isinstance(error.__cause__, GatedRepoError):
        return "it is gated. Accept its terms on huggingface.co, then run `hf auth login`."
    if isinstance(error.__cause__, RepositoryNotFoundError) or "Repo id must" in detail:
        return "no folder or hub model has that name. Check the spelling, as in 'google-bert/bert-base-cased'."
    if isinstance(error.__cause__, LocalEntryNotFoundError):
        return "the hub did not serve it and there is no cached copy. Check the name and your connection."
    return (
        f"check the name and your connection. If its download is damaged, run `hf cache rm model/{source}`. ({detail})"
    )
