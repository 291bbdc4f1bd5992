"""Tables that could be read in more than one way give the rows that Python's `csv` gives, or a refusal."""

import csv
import gzip
import io
import random

import pytest
from data_sets import lines, parsed_table, questions_file, saved, table
from helpers import ATTENTION, NOUL, assert_refused

TEXT = ["--state-column", "text"]


@pytest.fixture
def batch(decisor, tmp_path):
    """Gives the input's cells as they come out, header first; or else the result."""

    def run(content, *flags, status=0):
        output = tmp_path / "out.tsv"
        output.unlink(missing_ok=True)
        words = ["-m", ATTENTION, "--questions", questions_file(tmp_path, {"q": NOUL}), "-o", output]
        result = decisor("batch", saved(tmp_path, "in", content), *words, *flags, status=status)
        if status == 2:
            assert not output.exists()
            return result
        rows = parsed_table(output, "\t")
        return [list(rows[0])[:-4], *(list(row.values())[:-4] for row in rows)]

    return run


def unquoted(text):
    return [row for row in csv.reader(io.StringIO(text), delimiter="\t", quoting=csv.QUOTE_NONE) if row]


def with_stray_quotes(count, row_of):
    generator = random.Random(count)
    forms = ['"Best {}, they said', "The {} rattles", 'A {} of 20"', 'A "fine" {}', '"Good" {}', "Late {}"]
    rows = [row_of(n, generator.choice(forms).format("lid")) for n in range(count)]
    return "".join("\t".join(row) + "\n" for row in [row_of(None, "text"), *rows])


@pytest.mark.parametrize(
    "row_of",
    [
        lambda n, text: ["id" if n is None else str(n + 1), text],
        lambda n, text: ["id" if n is None else f"T{n:03}", text, "kind" if n is None else "mail"],
    ],
)
def test_stray_quotes_in_numbered_rows_are_text(batch, row_of):
    text = with_stray_quotes(200, row_of)
    assert batch(text, *TEXT) == unquoted(text)


@pytest.mark.parametrize(
    "text",
    [
        'label\ttext\npos\tFine\npos\t"Best kettle\nneg\tIt rattles\nneg\tOnly 20"\n',
        'user\ttext\nann\tFine\n12\t"Best kettle\nbob\tOnly 20"\nann\tLate\n',
        'text\tlabel\nFine\t1\n"Best kettle\t1\nOnly 20"\t0\n',
        'id\ttext\n5\tFine\n907\t"Best kettle\n\n12\tIt rattles\n44\tOnly 20"\n',
        'id\ttext\n0\tFine\n1\t"Best kettle\n2\tlamps\n3\tbulbs"\n2\tLate\n',
    ],
)
def test_quotes_that_could_be_either_are_refused(batch, text):
    assert_refused(batch(text, *TEXT, status=2), "line 3", '`"Best kettle`', "--quoting none")
    assert batch(text, *TEXT, "--quoting", "none") == unquoted(text)
    assert batch(text, *TEXT, "--quoting", "csv") == list(csv.reader(io.StringIO(text), delimiter="\t"))


@pytest.mark.parametrize("head, start", [("text", ""), ("user,text", "ann,")])
@pytest.mark.parametrize("gap", [0, 300])
@pytest.mark.parametrize("other", ['A 5" disk', '"Good" lid'])
def test_a_quote_that_is_text_casts_doubt_on_the_others(batch, head, start, gap, other):
    pair, rest = ['"Best kettle', 'Only 20"'], ["Fine"] * gap
    for texts in ([*pair, *rest, other], [other, *rest, *pair]):
        text = "".join(f"{line}\n" for line in [head, *(start + text for text in texts)])
        causes = [f"line {texts.index(pair[0]) + 2}:", '`"Best kettle`', f"line {texts.index(other) + 2} has"]
        assert_refused(batch(text, *TEXT, status=2), *causes, "--quoting none")
    assert batch(text, *TEXT, "--quoting", "none") == list(csv.reader(io.StringIO(text), quoting=csv.QUOTE_NONE))


def test_a_single_column_keeps_its_cells_of_several_lines(batch):
    rows = [["text"], ['A 5" disk'], ["Hello\nThanks"], ['"Good" lid']]
    assert batch(table(rows), *TEXT) == rows


def test_quotes_do_not_join_the_cells_of_a_line(batch):
    text = 'id\ttext\tsize\n1\t"Best kettle\t20"\n'
    assert batch(text, *TEXT) == unquoted(text)


def test_stray_quotes_in_csv_lose_no_row(batch):
    text = 'id,text\n1,"Best kettle\n2,It rattles\n3,Only 20"\n4,Early\n'
    assert batch(text, *TEXT, status=1) == list(csv.reader(io.StringIO(text), quoting=csv.QUOTE_NONE))


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("order", [[0, 1], [1, 0], [0, 1, 2]])
def test_cells_of_several_lines_stay_whole(batch, delimiter, order):
    texts = [
        "Hello\nThanks, Bob",
        "def f():\n\treturn 1",
        'Send to:\n4, High Street\n\n"Bath"',
        "My order:\nlamp\t2\nbulb\t3",
        "a;b\nc;d\ntext",
        "Steps:\n7, open the box",
    ]
    rows = [["id", "text", "kind"], *([str(n), text, "mail"] for n, text in enumerate(texts, 1))]
    rows = [[row[i] for i in order] for row in rows if order[0] == 0 or "\t2" not in row[1]]
    assert batch(table(rows, delimiter), *TEXT) == rows


@pytest.mark.parametrize(
    "encoding, name, text",
    [
        ("cp1250", "windows-1250", "Przesyłka dotarła, proszę o zwrot"),
        ("cp1254", "windows-1254", "Kargo hasarlı, iade işlemi değil"),
        ("cp1252", "windows-1252", "The café’s lamp: 40 €"),
        ("cp932", "cp932", "ポストの表示が壊れた"),
        ("utf-16-be", "utf-16be", "Łódź 😀" * 9),
    ],
)
def test_an_encoding_is_named_and_never_guessed(batch, encoding, name, text):
    rows = [
        ["id", "text", "padding"],
        ["1", "Fine", ""],
        *(["2", text, "😀"[: "utf" in name] * 9001] for _ in range(2)),
    ]
    content = table(rows, ";", lineterminator="\r\n").encode(encoding)
    causes = ["line 1", "--encoding utf-16"] if "utf" in name else ["line 3: not UTF-8", "--encoding windows-1252"]
    assert_refused(batch(content, *TEXT, status=2), *causes)
    assert batch(content, *TEXT, "--encoding", name) == rows == batch(gzip.compress(content), *TEXT, "--encoding", name)


def test_bytes_that_do_not_fit_stop_a_file_before_its_first_row(batch):
    start = "text\n" + "Fine\n" * 300
    assert_refused(batch(start.encode() + b"\xe9\n", *TEXT, status=2), "line 302: not UTF-8")
    assert_refused(batch(start.encode() + b"\x81\n", *TEXT, "--encoding", "cp1252", status=2), "line 302: not cp1252")
    assert_refused(batch(start.encode("utf-16") + b"\0\xdc\n\0", *TEXT, status=2), "line 302: not UTF-16")


@pytest.mark.parametrize(
    "above, rows, causes",
    [
        ("Sort by,Text\n", [["id", "text"], ["1", "Late"]], ['line 1 ("Sort by", "Text")', 'line 2 ("id", "text")']),
        ("Sort by,Text\nGroup by,Text\n\n", [["id", "text"], ["1", "Late"]], ["line 1", "line 2"]),
        ("Sort by,Text\n", [["text", "2030", "2031"], ["Late", "4", "5"]], ["line 1", "line 2"]),
    ],
)
def test_a_title_that_could_be_the_header_is_refused(batch, above, rows, causes):
    assert_refused(batch(above + table(rows), *TEXT, status=2), *causes, "--header-line")
    assert batch(above + table(rows), *TEXT, "--header-line", above.count("\n") + 1) == rows


def test_a_row_is_not_taken_for_the_header(batch):
    for rows in (
        [["id", "type", "text"], ["1", "text", "Hello"], ["2", "image", "Lamp"]],
        [["type", "text"], ["text", "Hello"], ["text", "Bye"]],
        [["#", "text"], ["#1", "Hello"]],
    ):
        assert batch(table(rows), *TEXT) == rows
    text = "id,type,body\n1,image,Lamp\n2,text,Hello\n3,image,Lid\n"
    assert_refused(batch(text, *TEXT, status=2), 'line 1 ("id", "type", "body")', "line 3", "--state-column")


@pytest.mark.parametrize("message", ["My lamp came broken", "商品が壊れて届きました"])
def test_a_state_that_is_california_is_not_taken_for_the_text(batch, message):
    rows = [["Date", "State", "Message"], ["2031-04-01 10:00", "CA", message], ["2031-04-02 10:00", "New York", ""]]
    objects = lines(dict(zip(["date", "state", "Message"], row, strict=True)) for row in rows[1:])
    for content in (table(rows), objects):
        assert_refused(batch(content, status=2), '"CA"', 'or in "Message";', "--state-column")
    assert batch(table(rows), "--state-column", "state") == rows
    rows.append(["2031-04-03 10:00", "The courier left it out in the rain", ""])
    assert batch(table(rows)) == rows
