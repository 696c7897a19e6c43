import csv
import io
import json
import re
import unicodedata
import zipfile

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bertprobe as bp
from bertprobe.data import file_formats
from bertprobe.data.user_files import TextFile
from bertprobe.errors import InputError

TEXTS = ["Well, it works; mostly.", 'She said "no".', "NA", "안녕 <b>$x$</b>"]
LABELS = ["1", "None", "1", "None"]


def format_csv(rows, separator=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n", **options).writerows(rows)
    return text.getvalue()


def write_file(directory, content, name="mine.csv"):
    path = directory / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


ROWS = list(zip(TEXTS, LABELS, strict=True))
CLEAN = [("text", "label"), *ROWS]
FORMS = {
    "clean": format_csv(CLEAN),
    "excel": "\ufeff" + format_csv(CLEAN, ";").replace("\n", "\r\n"),
    "old mac": format_csv(CLEAN).replace("\n", "\r"),
    "tabs, quoted": format_csv(CLEAN, "\t"),
    "tabs, not quoted": "".join(f"{text}\t{label}\n" for text, label in CLEAN),
    "all quoted": format_csv(CLEAN, quoting=csv.QUOTE_ALL),
    "title and empty rows": format_csv([("My data, 2027", ""), ("", ""), *CLEAN[:3], (), ("", ""), *CLEAN[3:]]),
    "case and spaces": format_csv([(" Sentence", "LABEL "), *((text, f" {label} ") for text, label in ROWS)]),
    "other columns": format_csv([("", "label", "text", ""), *((7, label, text, "") for text, label in ROWS)]),
    "joined files": format_csv([*CLEAN[:3], CLEAN[0], *CLEAN[3:]]),
    "joined files with byte-order marks": "\ufeff"
    + format_csv(CLEAN[:3])
    + "\ufeff"
    + format_csv([CLEAN[0], *CLEAN[3:]]),
    "decomposed": unicodedata.normalize("NFD", format_csv(CLEAN)),
    "no-break spaces": format_csv(CLEAN).replace(" ", "\u00a0"),
    "group names above the header": format_csv([("Input", "Output"), *CLEAN]),
    "one known name": format_csv([("text", "mood"), *ROWS]),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["mine.csv", "mine.txt"])
def test_every_form_reads_as_the_clean_one(tmp_path, form, name):
    path = write_file(tmp_path, FORMS[form], name)
    assert bp.read_sentences(path) == TEXTS
    assert bp.read_labelled(path).to_dict("list") == {"text": TEXTS, "label": LABELS}


@pytest.mark.parametrize("rows", [ROWS, [row[::-1] for row in ROWS], [("review", "label"), *ROWS]])
def test_two_columns_need_no_names(tmp_path, rows):
    assert bp.read_labelled(write_file(tmp_path, format_csv(rows))).to_dict("list") == {"text": TEXTS, "label": LABELS}


@pytest.mark.parametrize(
    "frequent, rare",
    [("yes", "YES"), ("yes", "yes."), ("very good", "very  good"), ("1", "1.0"), ("1.0", "+1"), ("1", "\uff11")],
)
def test_spellings_of_a_label_are_merged(tmp_path, frequent, rare):
    with pytest.warns(UserWarning, match=re.escape(repr({rare: frequent}))):
        table = bp.read_labelled(write_file(tmp_path, f"text,label\na,{rare}\nb,{frequent}\nc,{frequent}\nd,10\n"))
    assert table["label"].tolist() == [frequent, frequent, frequent, "10"]


@pytest.mark.filterwarnings("error")
def test_decomposed_names_and_labels_equal_composed_ones(tmp_path):
    path = write_file(tmp_path, unicodedata.normalize("NFD", "문장,시제\n갔다,과거\n") + "왔다,과거\n")
    assert bp.read_labelled(path, "문장", "시제").to_dict("list") == {"text": ["갔다", "왔다"], "label": ["과거"] * 2}


@pytest.mark.parametrize("labels", [["A+", "A", "A-"], [".", ",", "NP_.", "NP_"], ["1.1", "1.2", "007"], ["NA", "EU"]])
def test_distinct_labels_stay_as_typed(tmp_path, labels):
    path = write_file(tmp_path, format_csv([("text", "label"), *(("Hi.", label) for label in labels)]))
    assert bp.read_labelled(path)["label"].tolist() == labels


@pytest.mark.parametrize("name", ["text", "sentence", "label", "class"])
@pytest.mark.parametrize("step", [1, -1])
def test_a_label_that_is_a_column_name_does_not_make_a_header(tmp_path, name, step):
    rows = [["write a poem", name], ["draw a cat", "image"], ["write a song", name], ["draw a dog", "image"]]
    assert bp.read_labelled(write_file(tmp_path, format_csv(row[::step] for row in rows))).to_numpy().tolist() == rows


@pytest.mark.parametrize("separator", ",;|\t")
def test_commas_in_every_text_do_not_decide_the_separator(tmp_path, separator):
    rows = [["Well, yes", "a"], ["Well, no", "b"], ["Oh, yes", "a"]]
    assert bp.read_labelled(write_file(tmp_path, format_csv(rows, separator))).to_numpy().tolist() == rows


def test_columns_can_be_named(tmp_path):
    path = write_file(tmp_path, format_csv([("n", "Review", "Stars"), *((0, *row) for row in ROWS)]))
    assert bp.read_sentences(path, column="review") == TEXTS
    assert bp.read_labelled(path, "review", "stars")["label"].tolist() == LABELS


@pytest.mark.parametrize("header", [[], [("Text",)], [("My sentences",), (), ("text",)]])
def test_one_column(tmp_path, header):
    assert bp.read_sentences(write_file(tmp_path, format_csv([*header, *zip(TEXTS)]))) == TEXTS


def test_a_column_of_single_words_keeps_its_first(tmp_path):
    assert bp.read_sentences(write_file(tmp_path, "cat\ndog\nred fox\nhen\n")) == ["cat", "dog", "red fox", "hen"]


@pytest.mark.parametrize("title", ["", "Here is the table:\n"])
def test_a_code_fence_is_not_a_row(tmp_path, title):
    path = write_file(tmp_path, f"{title}```csv\n{format_csv([('text', 'label'), *ROWS])}```\n")
    assert bp.read_sentences(path) == TEXTS and bp.read_labelled(path)["label"].tolist() == LABELS


def test_a_text_file_is_its_lines(tmp_path):
    lines = ['"Hi," she said, twice.', "text", "Sound, text, images", "Sentence\t1", "a\u2028b"]
    assert bp.read_sentences(write_file(tmp_path, "\ufeff" + " \r\n\r\n".join(lines), "mine.txt")) == lines


def test_an_open_quote_in_a_tsv_swallows_no_rows(tmp_path):
    path = write_file(tmp_path, 'label\ttext\na\t"Stop\nb\tnow"\n', "mine.tsv")
    assert bp.read_sentences(path) == ['"Stop', 'now"']


@pytest.mark.parametrize(
    "reader, content, message",
    [
        (bp.read_sentences, "", "holds no sentences"),
        (bp.read_sentences, "café".encode("latin-1"), "not UTF-8"),
        (bp.read_sentences, "text".encode("utf-16-le"), "not UTF-8"),
        (bp.read_sentences, "a,b\nc,d\n", "Cannot tell which column"),
        (bp.read_sentences, "I like it.\nMe too.\ntext\nMore.", "line 3, looks like a header"),
        (bp.read_sentences, "Hi.\nWe need sound, text, and images.\nYes, it is, sir.", "Cannot tell which column"),
        (bp.read_sentences, "Review\nI like it.\nMe too.\n", "starts ..Review... If that is a header"),
        (bp.read_sentences, "문장\n나는 간다.\n", "If that is a header"),
        (bp.read_sentences, "Label\nyes\nno\n", "If that is a header"),
        (bp.read_sentences, "text,sentence\na,b\n", "more than one column"),
        (bp.read_sentences, "Review text\ngood movie\nbad film\n", "starts ..Review text... If that is a header"),
        (bp.read_sentences, "리뷰 내용\n나는 간다.\n비가 온다.\n", r"pass it as column= \(--column\)"),
        (bp.read_sentences, "write a poem,text\ndraw a cat,image\n", "Cannot tell which column"),
        (bp.read_sentences, "text,n\nOne.,1\nTwo.,2\nTotal,3\n", "line 4, is a row of totals"),
        (bp.read_sentences, "text\nOne.\n#NAME?\n", "line 3, has the spreadsheet error #NAME"),
        (bp.read_labelled, "write a poem,text\ndraw a cat,image\nsing a song,audio\n", "Cannot tell which column"),
        (bp.read_labelled, "写一首诗,text\n画一只猫,image\n画一只狗,image\n", "Cannot tell which column"),
        (bp.read_labelled, "sort these items,category\ndraw a cat,image\n", "Cannot tell which column"),
        (bp.read_labelled, "Good.,a\nBad.,b\ntext,label\nFine.,a\n", "line 3, looks like a header"),
        (bp.read_labelled, "text,label,category\na,b,c\n", r"more than one .* label_column= \(--label-column\)"),
        (bp.read_labelled, "text,label\na,1.1\nb,1.10\n", "'1.1' and '1.10', which are equal as numbers"),
        (bp.read_labelled, "text,label\na,7\nb,007\n", "'7' and '007', which are equal as numbers"),
        (bp.read_labelled, "text,label\na,0\nb,1\nc,NaN\n", r"missing-value markers \['NaN'\]"),
        pytest.param(
            bp.read_labelled,
            f'text,label\nok,a\n"{"word " * 28_000}",b\n',
            "line 3: a cell is longer than .*131,072 characters",
            id="long cell",
        ),
        (bp.read_labelled, "text,label\n", "holds no labelled"),
        (bp.read_labelled, "text,label\nWell, no,a\n", "line 2, has 3 cells"),
        (bp.read_labelled, 'text,label\nok,a\n"open,b\nmore,a\n', "line 3"),
        (bp.read_labelled, "text,label\nok,a\n\nunlabelled,\n", "line 4, has no label"),
        (bp.read_labelled, "id,label\n1,a\n2,b\n3,a\n", "no column named 'text'"),
        (bp.read_labelled, "id,text\n1,a\n1,b\n", "no column named 'label'"),
        (bp.read_labelled, "review,stars\nGood,1\nFine,1\nBad,0\n", "Cannot tell which column"),
    ],
)
def test_an_unclear_file_gets_its_cause(tmp_path, reader, content, message):
    with pytest.raises(InputError, match=message):
        reader(write_file(tmp_path, content))


def test_missing_and_oversized_files_are_refused(tmp_path):
    with pytest.raises(InputError, match="Cannot read .*absent.txt"):
        bp.read_sentences(tmp_path / "absent.txt")
    with (tmp_path / "huge.txt").open("wb") as file:
        file.truncate(file_formats.MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit is 200 MB"):
        bp.read_sentences(tmp_path / "huge.txt")


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text('ab ,;|"\né', min_size=1).map(str.strip).filter(len), min_size=1), st.sampled_from(",;\t|"))
def test_whatever_a_csv_writer_saves_is_read_back(tmp_path_factory, texts, separator):
    rows = [("text", "label"), *((text, "x") for text in texts)]
    assert (
        bp.read_labelled(write_file(tmp_path_factory.getbasetemp(), format_csv(rows, separator)))["text"].tolist()
        == texts
    )


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("text", ["One\ttwo.", "Run:\n```python\npass\n```\nDone."])
def test_a_quoted_cell_keeps_its_tabs_and_code_fences(tmp_path, text, separator):
    path = write_file(tmp_path, format_csv([("text", "label"), (text, "a"), ('Say "no".', "b")], separator))
    assert bp.read_sentences(path) == [text, 'Say "no".']


@pytest.mark.parametrize("encoding", ["cp949", "utf-16", "utf-16-le"])
def test_encoding_is_an_option_and_is_never_detected(tmp_path, encoding):
    path = write_file(tmp_path, format_csv(CLEAN).encode(encoding))
    with pytest.raises(InputError, match=r"not UTF-8 text .* encoding= \(--encoding\)"):
        bp.read_labelled(path)
    assert bp.read_sentences(path, encoding=encoding) == TEXTS
    assert bp.read_labelled(path, encoding=encoding).to_dict("list") == {"text": TEXTS, "label": LABELS}


@pytest.mark.parametrize(
    "options, message",
    [
        ({"encoding": "klingon"}, "encoding='klingon' .* not a text encoding"),
        ({"encoding": "zip"}, "encoding='zip' .* not a text encoding"),
        ({"encoding": "ascii"}, "is not ASCII text"),
        ({"text_column": 0}, "as a string, got 0"),
        ({"text_column": "body"}, r"no column named 'body'. Its columns are \['text', 'label'\]"),
        ({"text_column": "label", "label_column": "label"}, "both name the column 'label'"),
    ],
)
def test_an_invalid_option_is_named(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        bp.read_labelled(write_file(tmp_path, format_csv(CLEAN)), **options)


def test_a_text_file_value_carries_its_options_through_its_repr(tmp_path):
    rows = [("id", "title", "문서", "점수"), *((7, "Title", *row) for row in ROWS)]
    path = write_file(tmp_path, format_csv(rows, "\t").encode("cp949"), "it's.txt")
    file = eval(repr(TextFile(path, encoding="cp949", column="문서", label_column="점수")))
    assert str(file) == str(path) and path.samefile(file)
    assert bp.read_sentences(file) == TEXTS and bp.read_sentences(file, "title") == ["Title"] * 4
    assert bp.read_labelled(file).to_dict("list") == {"text": TEXTS, "label": LABELS}


@pytest.mark.parametrize(
    "lines",
    [
        ["Yes, I did.", "No, I did not.", "Well, maybe."],
        ["1,000 came.", "2,000 left.", "3,000 stayed."],
        ['"Hi," he said.', '"No," she said.', '"Go," I said.'],
        ["[Music]", '{sighs} "Fine."', "<b>Bold</b>", "# not a comment"],
        ["좋다,정말", "싫다", "아,그래,응"],
    ],
)
def test_prose_is_not_mistaken_for_a_table(tmp_path, lines):
    assert bp.read_sentences(write_file(tmp_path, "\n".join(f"\t{line}\t" for line in lines), "mine.txt")) == lines


def test_a_first_line_of_text_makes_every_other_line_a_sentence(tmp_path):
    lines = ["I sent a text", "a\tb", "c\td", "e\tf"]
    assert bp.read_sentences(write_file(tmp_path, "\n".join(["text", *lines]), "mine.txt")) == lines


FRAME = pd.DataFrame({"id": range(4), "Text": TEXTS, "label": [1, "None", 1, "None"]})
JSON_LINES = FRAME.to_json(orient="records", lines=True)
WORD_LINES = "1-2\tab" + "\t_" * 8 + "\n1\ta\t_\tX\t_\t_\t0\troot\t_\t_\n"
CONLLU = "# newdoc\n\n" + "".join(
    f"# sent_id = {index}\n# text = {text}\n# label = {label}\n{WORD_LINES}\n"
    for index, (text, label) in enumerate(ROWS)
)
RECORD_FILES = {
    "lines.jsonl": JSON_LINES,
    "lines.json": JSON_LINES,
    "fenced.jsonl": f"```json\n{JSON_LINES}```\n",
    "lines.txt": JSON_LINES,
    "windows.JSONL": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "records.json": FRAME.to_json(orient="records", indent=2),
    "decomposed.json": json.dumps(
        [{"text": unicodedata.normalize("NFD", text), "label": label, "tokens": [1]} for text, label in ROWS]
    ),
    "treebank.conllu": CONLLU,
    "treebank.txt": CONLLU,
}


@pytest.mark.parametrize("name", RECORD_FILES)
def test_every_record_format_reads_as_the_clean_table(tmp_path, name):
    path = write_file(tmp_path, RECORD_FILES[name], name)
    assert bp.read_sentences(path) == TEXTS
    assert bp.read_labelled(path).to_dict("list") == {"text": TEXTS, "label": LABELS}


@pytest.mark.parametrize(
    "values, column",
    [
        (TEXTS, None),
        ([{"review": text} for text in TEXTS], None),
        ([{"translation": {"en": text, "de": "Ja."}} for text in TEXTS], "translation.en"),
    ],
)
def test_json_strings_single_keys_and_nested_keys(tmp_path, values, column):
    assert bp.read_sentences(write_file(tmp_path, json.dumps(values), "mine.json"), column) == TEXTS


def test_json_values_keep_their_spelling(tmp_path):
    labels = ["2027-01-08", 12345678901234567890, 0.1, True]
    path = write_file(tmp_path, json.dumps([{"text": "007", "label": label} for label in labels]), "mine.json")
    assert bp.read_labelled(path).to_dict("list") == {"text": ["007"] * 4, "label": list(map(str, labels))}


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.txt", "id\tdocument\tlabel\n1\tGood.\t1\n", r"starts \['id', 'document', 'label'\].* \(--column\)"),
        ("a.txt", "id,review,stars\n1,Good.,1\n2,Bad.,0\n", "Cannot tell which column"),
        ("a.txt", "Good.\t1\nBad.\t0\n", "Cannot tell which column"),
        ("a.txt", "Review text\nGood.\n", "starts with 'Review text'. If that is a header"),
        ("a.xml", '<?xml version="1.0"?>\n<s>Hi.</s>', "is markup"),
        ("a.txt", "<!DOCTYPE html>\n<p>Not found</p>", "is markup"),
        ("a.docx", b"PK\x03\x04\0\0", "supported formats are plain text, CSV"),
        ("a.jsonl", "", "holds no sentences"),
        ("a.jsonl", '{"text": "a"}\n\n{"text": "b"\n', "not valid JSON or JSON Lines.* line 4"),
        ("a.jsonl", '{"text": "a"}\n\n{"text": null, "id": 2}\n', "line 3, has no sentence"),
        ("a.jsonl", '{"text": "a"}\n{"text": null}\n', "line 2, has no sentence"),
        ("a.jsonl", '{"text": "a", "text": "b"}', "duplicate key"),
        ("a.jsonl", '{"text": "a \\ud83d"}', "line 1, has .*unpaired surrogate"),
        ("a.jsonl", '{"id": 1}\n{"id": 2}', "no column named 'text'"),
        ("a.json", '[{"text": "a"}, {"id": 2}]', "record 2, has no sentence"),
        ("a.json", '{"data": [{"text": "a"}]}', "has a JSON array as its sentence"),
        ("a.json", '[["a", "b"]]', "record 1: expected a JSON object or string"),
        ("a.json", "[1, 2]", "record 1: expected a JSON object or string"),
        ("a.conllu", CONLLU.replace("# text = NA\n", ""), "line 15: expected a CoNLL-U sentence"),
        ("a.conllu", CONLLU.replace("\n\n", "\n"), "an empty line after it"),
        ("a.xlsx", "text,label\n", "not an XLSX workbook"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_syntax_ids_and_headers_are_never_sentences(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        bp.read_sentences(write_file(tmp_path, content, name))


def write_workbook(directory, **sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(directory / "mine.xlsx")
    return directory / "mine.xlsx"


def test_a_workbook_reads_as_the_clean_table(tmp_path):
    rows = [["My data"], [], ["Text", "mood"], *FRAME[["Text", "label"]].to_numpy().tolist()]
    path = write_workbook(tmp_path, notes=[["Collected in May."]], data=[[None, *row] for row in rows])
    assert bp.read_sentences(path) == TEXTS
    assert bp.read_labelled(path).to_dict("list") == {"text": TEXTS, "label": LABELS}


@pytest.mark.parametrize(
    "sheets, message",
    [
        ({}, "holds no labelled sentences"),
        ({"train": CLEAN, "test": CLEAN}, r"several sheets: \['train', 'test'\]"),
        ({"data": [[], *CLEAN, [], ["Hi.", "#N/A"]]}, "row 8, has no label"),
        ({"data": [*CLEAN, ["=A2", "=B2"], ["Hi.", "=B2"]]}, "row 7, has no label"),
    ],
)
def test_an_ambiguous_workbook_gets_its_cause(tmp_path, sheets, message):
    with pytest.raises(InputError, match=message):
        bp.read_labelled(write_workbook(tmp_path, **sheets))


def test_the_size_limit_applies_to_a_decompressed_workbook(tmp_path, monkeypatch):
    path = write_workbook(tmp_path, data=CLEAN * 100)
    monkeypatch.setattr(file_formats, "MAX_BYTES", path.stat().st_size)
    with pytest.raises(InputError, match="the limit is"):
        bp.read_sentences(path)


def test_another_zip_archive_is_not_a_workbook(tmp_path):
    with zipfile.ZipFile(tmp_path / "mine.xlsx", "w") as archive:
        archive.writestr("mine.csv", format_csv(CLEAN))
    with pytest.raises(InputError, match="not an XLSX workbook"):
        bp.read_sentences(tmp_path / "mine.xlsx")


def test_variants_of_a_text_stay_in_one_split_of_a_probe(tmp_path):
    rows = [f"{start} {index}{end},{index % 2}" for start, end in [("Text", "."), ("text", "")] for index in range(30)]
    (tmp_path / "variants.csv").write_text("\n".join(["text,label", *rows]))
    split = bp.probe([[index] for index in range(60)], bp.read_labelled(tmp_path / "variants.csv")["label"]).split
    assert len(split.test) == 12 and not set(split.train % 30) & set(split.test % 30)
