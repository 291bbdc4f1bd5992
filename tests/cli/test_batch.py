"""decisor batch: what goes in and what comes out."""

import json
import subprocess

import pytest
from data_sets import HEADER, QUESTIONS, TICKETS, lines, parsed_lines, parsed_table, questions_file, saved, table
from helpers import ATTENTION, NOUL, assert_refused
from support import MODELS3, PROGRAM, RAW_REQUESTS, REQUESTS, REQUESTS3, expected_probabilities, probabilities


@pytest.fixture
def batch(decisor, tmp_path):
    def run(name, content, *flags, questions=QUESTIONS, model=ATTENTION, status=0):
        given = ["--questions", questions_file(tmp_path, questions)] if questions else []
        return decisor("batch", saved(tmp_path, name, content), "-m", model, *given, *flags, status=status)

    return run


@pytest.mark.parametrize("model, requests", [(ATTENTION, REQUESTS), (MODELS3 / "d3-causal", REQUESTS3)])
def test_rows_get_the_references_answers_in_their_order(batch, model, requests):
    requests = {name: request for name, request in requests.items() if name not in RAW_REQUESTS}
    rows = [{"id": name} | request for name, request in requests.items()]
    found = parsed_lines(batch("in.jsonl", lines(rows), "--precision", "f32", questions=None, model=model).stdout)
    assert [row["id"] for row in found] == list(requests)
    for row in found:
        assert list(row) == ["id", "answers", "usage"]
        wanted = expected_probabilities(model, row["id"])
        for name, answer in row["answers"].items():
            assert probabilities(answer) == pytest.approx(wanted[name], abs=1e-4)


def test_a_bad_row_gets_an_error_with_its_line_and_the_rest_go_on(batch):
    text = '{"state": "a"}\n\n{"state": \n[1]\n{"id": "x", "text": "b"}\n' + lines(
        [{"state": "b", "questions": {"q": {"type": "guess"}}}, {"state": "word " * 9000}, {"id": 0, "state": "c"}]
    )
    result = batch("in.jsonl", text, status=1)
    rows = parsed_lines(result.stdout)
    assert [row["id"] for row in rows] == [1, 2, 3, "x", 5, 6, 0]
    causes = [
        "line 3: invalid JSON",
        "line 4: a row must be",
        'line 5: the row has no "state"',
        "line 6: question",
        "line 7: ",
    ]
    assert [row["error"][: len(cause)] for row, cause in zip(rows[1:6], causes, strict=True)] == causes
    assert "maximum context length" in rows[5]["error"] and "answers" in rows[0] and "answers" in rows[6]
    assert "5 of 7 rows failed" in result.stderr


def test_a_stray_quote_spoils_only_its_own_row(batch, tmp_path):
    text = 'id,state\n1,"never closed\n2,fine\n3,"quoted, well"\n4,one,too many\n5,\n6,"open to the end\n7,last\n'
    batch("in.csv", text, "-o", tmp_path / "out.csv", status=1)
    rows = parsed_table(tmp_path / "out.csv")
    assert [row["id"] for row in rows] == list("1234567")
    assert [row["error"].partition(":")[0] for row in rows] == ["line 2", "", "", "line 5", "line 6", "line 7", ""]
    assert [bool(row["team"]) for row in rows] == [not row["error"] for row in rows]


@pytest.mark.parametrize("ending, delimiter", [("csv", ","), ("TSV", "\t")])
def test_a_table_keeps_its_columns_and_gains_the_answers(batch, tmp_path, ending, delimiter):
    text = table([["id", "state", "note"], *([id, state, " =1+1 "] for id, state, *_ in TICKETS)], quoting=1)
    batch("in.csv", text, "-o", tmp_path / f"out.{ending}")
    rows = parsed_table(tmp_path / f"out.{ending}", delimiter)
    added = "team team.returns team.late_order upset upset.false upset.true urgency urgency.0 urgency.1 urgency.2 error"
    assert list(rows[0]) == ["id", "state", "note", *added.split()]
    for row, ticket, line in zip(rows, TICKETS, parsed_lines(batch("in.csv", text).stdout), strict=True):
        assert [row["id"], row["state"], row["note"], row["error"]] == [*ticket[:2], " =1+1 ", ""]
        for name, answer in line["answers"].items():
            shares = probabilities(answer)
            assert {key: float(row[f"{name}.{key}"]) for key in shares} == shares
            assert row[name] == max(shares, key=shares.get)


def test_a_new_column_never_takes_the_name_of_one_of_the_users(batch, tmp_path):
    result = batch("in.csv", table([[*HEADER, "error"], *TICKETS]), "-o", tmp_path / "out.csv")
    rows = parsed_table(tmp_path / "out.csv")
    assert [row["team"] for row in rows] == [ticket[2] for ticket in TICKETS]
    assert {"team_2", "team.returns", "error_2"} <= set(rows[0]) and '"team_2"' in result.stderr


def test_added_text_cannot_become_a_formula(batch, tmp_path):
    questions = {
        "=id": {"type": "choice", "criteria": {"@SUM(A1)": None}},
        "n": {"type": "choice", "criteria": {"-1": None}},
    }
    batch("in.jsonl", lines([{"id": "+cmd", "state": " =2+2"}]), "-o", tmp_path / "out.csv", questions=questions)
    assert parsed_table(tmp_path / "out.csv") == [
        {
            "id": "'+cmd",
            "state": "' =2+2",
            "'=id": "'@SUM(A1)",
            "'=id.@SUM(A1)": "1.0",
            "n": "-1",
            "n.-1": "1.0",
            "error": "",
        }
    ]


def test_rows_with_their_own_questions_share_one_table(batch, tmp_path):
    rows = [{"state": "a", "questions": {"p": NOUL}}, {"state": "b", "questions": {"q": NOUL}}]
    batch("in.jsonl", lines(rows), "-o", tmp_path / "out.csv", questions=None)
    assert [(bool(row["p"]), bool(row["q"])) for row in parsed_table(tmp_path / "out.csv")] == [
        (True, False),
        (False, True),
    ]
    cells = table([["state", "questions"], *([row["state"], json.dumps(row["questions"])] for row in rows)])
    assert batch("in.csv", cells, questions=None).stdout == batch("in.jsonl", lines(rows), questions=None).stdout


def test_a_pipe_is_answered_as_its_rows_arrive(environment, tmp_path):
    command = [PROGRAM, "batch", "-", "-m", ATTENTION, "--questions", questions_file(tmp_path)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, text=True
    ) as process:
        for number in (1, 2, 3):
            print('{"state": "late"}', file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["id"] == number
    assert process.returncode == 0


@pytest.mark.parametrize(
    "name, content, flags, causes",
    [
        (
            "in.csv",
            "Export\nid;text\n1;hi\n",
            [],
            ['no header with a column "state"', "--state-column", '"id", "text"'],
        ),
        ("in.csv", "State,STATE\na,b\n", [], ['two columns or members could be "state"']),
        ("in.csv", "state\na\n", ["--id-column", "key"], ['no column "key"']),
        ("in.json", '[\n  {"state": "a"}\n]', [], ["one JSON document", "jq"]),
        ("in.xlsx", b"PK\3\4....", [], ["spreadsheet", "save it as CSV"]),
        ("in.gz", b"\x1f\x8b\x08" + bytes(9), [], ["gzip"]),
        ("in.csv", "state\na\n", ["-o", "out.xlsx"], [".jsonl, .csv or .tsv"]),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_cause(batch, name, content, flags, causes):
    assert_refused(batch(name, content, *flags, status=2), *causes)


def test_bad_questions_are_refused_before_any_row(batch):
    assert_refused(batch("in.csv", "state\na\n", questions={"q": {"type": "score"}}, status=2), "questions.json", '"q"')
    assert_refused(batch("in.csv", "state\na\n", questions=None, status=2), "--questions")


def test_csv_spectrum_parses_as_expected(batch, data, tmp_path):
    cases = sorted((data / "formats" / "csv").glob("*.csv"))
    assert cases
    for case in cases:
        wanted = json.loads(case.with_suffix(".json").read_bytes())
        output = tmp_path / f"out-{case.name}"
        batch("in.csv", case.read_bytes(), "--state-column", next(iter(wanted[0])), "-o", output)
        assert [{name: row[name] for name in wanted[0]} for row in parsed_table(output)] == wanted
