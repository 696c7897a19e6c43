"""The attention of one sentence, as an interactive map."""

from bertprobe.errors import InputError, excerpt
from bertprobe.models.alignment import Sentence
from bertprobe.models.attention import word_attention
from bertprobe.models.backbone import Backbone
from bertprobe.report.pictures import AttentionMap

_MAX_WORD_COUNT = 60


def attention_map(model: Backbone, sentence: Sentence) -> AttentionMap:
    """Every head's attention between a sentence's words and special tokens, with a picker for the layer and head."""
    (encoded,) = model.encode([sentence], "word")
    if (word_count := len(encoded.words)) > _MAX_WORD_COUNT:
        raise InputError(
            f"sentence={excerpt(sentence)} has {word_count} words, and a map shows at most {_MAX_WORD_COUNT}."
        )
    word_positions = {position for span in encoded.spans for position in range(*span)}
    other_units = [
        ((position, position + 1), model.plain_tokenizer.id_to_token(token))
        for position, token in enumerate(encoded.tokens)
        if position not in word_positions
    ]
    spans, words = zip(*sorted([*zip(encoded.spans, encoded.words, strict=True), *other_units]), strict=True)
    ((_, weights),) = word_attention(model, [encoded._replace(words=words, spans=spans)])
    return AttentionMap(words, weights)
