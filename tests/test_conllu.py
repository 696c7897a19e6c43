import unicodedata

import conllu
import pytest
from conftest import available
from hypothesis import given, settings
from hypothesis import strategies as st

import bertprobe as bp
from bertprobe.data.sources import fetch
from bertprobe.errors import InputError

TREEBANK = """\
# newdoc id = one

# sent_id = a
# text = I don't  know.
1|I|I|PRON|PRP|Case=Nom;Number=Sing|4|nsubj|_|_
2-3|don't|_|_|_|_|_|_|_|_
2|do|do|AUX|VBP|_|4|aux|_|_
3|n't|not|PART|RB|_|4|advmod|_|_
4|know|know|VERB|VB|_|0|root|_|SpaceAfter=No
4.1|it|it|PRON|_|_|_|_|4:obj|_
5|.|.|PUNCT|.|_|4|punct|_|_

1|Café|café|NOUN|_|_|0|root|_|_
2-3|du|_|_|_|_|_|_|_|Gloss=of;SpaceAfter=No
2|de|de|ADP|_|_|5|case|_|_
3|le|le|DET|_|_|5|det|_|_
4|_|_|SYM|_|_|5|dep|_|_
5|10 000|_|NUM|_|_|1|nmod|_|_
""".replace("|", "\t").replace(";", "|")


def read_content(directory, content, encoding=None):
    (path := directory / "mine.conllu").write_bytes(content.encode(encoding or "utf-8"))
    return bp.read_conllu(path, encoding=encoding)


def list_substrings(table):
    return [text[start:end] for text, start, end in zip(table["text"], table["start"], table["end"], strict=True)]


def test_words_are_located_in_the_text_of_their_sentence(tmp_path):
    table = read_content(tmp_path, TREEBANK)
    assert table["word"].tolist() == ["I", "do", "n't", "know", ".", "Café", "de", "le", "_", "10 000"]
    assert list_substrings(table) == ["I", "do", "n't", "know", ".", "Café", "du", "du", "_", "10 000"]
    assert table["text"].unique().tolist() == ["I don't  know.", "Café du_ 10 000"]
    assert table["sentence_index"].tolist() == [0] * 5 + [1] * 5 and table["id"].tolist() == [1, 2, 3, 4, 5] * 2
    assert table["head"].tolist() == [4, 4, 4, 0, 4, 0, 5, 5, 5, 1]
    assert table["feats"].dropna().tolist() == ["Case=Nom|Number=Sing"]
    assert table["lemma"].fillna("missing").tolist()[-2:] == ["_", "missing"]


@pytest.mark.parametrize(
    "content, encoding",
    [
        (unicodedata.normalize("NFD", TREEBANK), None),
        ("\ufeff" + TREEBANK.replace("\n", "\r\n"), None),
        (TREEBANK.replace("\n", "\t \n") + "\n\n", None),
        (TREEBANK.replace("\t", " \t"), None),
        (TREEBANK, "cp1252"),
        (TREEBANK, "utf-16"),
    ],
    ids=["nfd", "windows", "trailing-space", "padded-fields", "cp1252", "utf-16"],
)
def test_encoding_and_white_space_do_not_change_the_table(tmp_path, content, encoding):
    assert read_content(tmp_path, content, encoding).equals(read_content(tmp_path, TREEBANK))


@pytest.mark.parametrize("comment", ["I do not know.", "I don't know. Do you?", "I don't"])
def test_a_text_comment_that_differs_from_the_tokens_is_replaced_with_a_warning(tmp_path, comment):
    with pytest.warns(UserWarning, match=r"1 of 2 sentences.*lines \[3\]"):
        table = read_content(tmp_path, TREEBANK.replace("I don't  know.", comment))
    assert table["text"][0] == "I don't know."


def test_a_missing_head_leaves_the_others_integers(tmp_path):
    heads = read_content(tmp_path, TREEBANK.replace("1\tnmod", "_\tnmod"))["head"]
    assert heads.dtype == "Int64" and heads.isna().tolist() == [False] * 9 + [True]


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("\tVBP", "", "line 7: expected the 10 tab-separated fields of CoNLL-U, got 9"),
        ("\t", " ", "line 5: expected the 10 tab-separated fields of CoNLL-U, got 1"),
        ("2\tdo", "x\tdo", "line 7: .*'x' is not a valid ID"),
        ("3\tn't", "4\tn't", "line 8: expected ID 3, got '4'"),
        ("\n\n1", "\n1", "line 12: expected ID 6, got '1'.*empty line"),
        ("4\taux", "four\taux", "line 7: .*'head'.*'four'"),
        ("4\taux", "6\taux", "line 7: HEAD=6 must be 0 or an ID of its sentence, 1 to 5"),
        ("2-3\tdu", "2-6\tdu", "line 14: the multiword token 'du' ends at ID 6"),
        (TREEBANK, "# only a comment\n", "holds no CoNLL-U sentences"),
    ],
    ids=lambda value: value[:12],
)
def test_a_malformed_file_names_the_line_and_the_value(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read_content(tmp_path, TREEBANK.replace(old, new))


def test_an_unreadable_file_names_the_cause(tmp_path):
    with pytest.raises(InputError, match="Cannot read .*mine.conllu"):
        bp.read_conllu(tmp_path / "mine.conllu")
    (tmp_path / "mine.conllu").write_bytes(TREEBANK.encode("cp1252"))
    with pytest.raises(InputError, match="encoding="):
        bp.read_conllu(tmp_path / "mine.conllu")


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.text("a#_=가😀", min_size=1, max_size=3), st.booleans()), min_size=1), st.booleans())
def test_ranges_select_the_words_with_or_without_a_text_comment(tmp_path_factory, tokens, has_comment):
    text = "".join(form + " " * has_space for form, has_space in tokens).strip()
    lines = [f"# text = {text}"] * has_comment + [
        "\t".join([str(word_id), form, *"_" * 7, "_" if has_space else "SpaceAfter=No"])
        for word_id, (form, has_space) in enumerate(tokens, 1)
    ]
    table = read_content(tmp_path_factory.mktemp("conllu"), "\n".join(lines))
    assert list_substrings(table) == [form for form, _ in tokens] and set(table["text"]) == {text}


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_published_treebank_reads_as_in_the_conllu_package():
    path = available(fetch, "ud-english-ewt/en_ewt-ud-dev.conllu")
    table = bp.read_conllu(path)
    expected = [
        [sentence.metadata["text"], token["form"], token["upos"], token["head"], token["deprel"]]
        for sentence in conllu.parse(path.read_text(encoding="utf-8"))
        for token in sentence
        if isinstance(token["id"], int)
    ]
    assert table[["text", "word", "upos", "head", "deprel"]].to_numpy().tolist() == expected
    assert list_substrings(table) == table["word"].tolist()
