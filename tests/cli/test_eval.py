"""decisor eval, but for the metrics' values, which tests/conformance holds to scikit-learn's."""

import json
import re

import pytest
from data_sets import QUESTIONS, lines, questions_file, saved, table, ticket_objects
from helpers import ATTENTION, RECURRENT, assert_refused
from support import REQUESTS, expected_probabilities

STARS = {"stars": {"type": "score", "instructions": "How many?", "criteria": ["1", "2", "3"]}}


@pytest.fixture
def evaluate(decisor, tmp_path):
    def run(content, *flags, questions=QUESTIONS, status=0):
        given = ["--questions", questions_file(tmp_path, questions)] if questions else []
        result = decisor(
            "eval", saved(tmp_path, "rows", content), "-m", ATTENTION, "--json", *given, *flags, status=status
        )
        return result if status else json.loads(result.stdout)

    return run


def test_unanswered_counts_as_wrong_and_unlabelled_not_at_all(evaluate):
    only = {"q": {"type": "choice", "criteria": {"a": None}}, "r": QUESTIONS["upset"]}
    rows = [{"state": state, "labels": {"q": "a"}} for state in ("x", "y", "z", "word " * 9000)] + [{"state": "w"}]
    found = evaluate(lines(rows), questions=only)
    assert found["rows"] == 4 and "noul" not in found
    assert [found["overall"][key] for key in ("questions", "unanswered", "accuracy", "coverage")] == [4, 1, 0.75, 0.75]


def test_against_gives_the_references_differences(evaluate, decisor, tmp_path):
    names = ["damaged-order", "noul-sides", "mixed-scripts"]
    rows = lines({"id": name} | REQUESTS[name] for name in names)
    ours, theirs = ([p for n in names for p in expected_probabilities(m, n).values()] for m in (ATTENTION, RECURRENT))
    gaps = [max(abs(a[key] - b[key]) for key in a) for a, b in zip(ours, theirs, strict=True)]
    same = [max(a, key=a.get) == max(b, key=b.get) for a, b in zip(ours, theirs, strict=True)]
    run = decisor("batch", "-", "-m", RECURRENT, "--precision", "f32", stdin=rows).stdout
    backwards = saved(tmp_path, "run.jsonl", "".join(reversed(run.splitlines(keepends=True))))
    for other in (RECURRENT, backwards):
        found = evaluate(rows, "--precision", "f32", "--against", other, questions=None)["against"]["overall"]
        assert (found["questions"], found["agreement"]) == (len(same), sum(same) / len(same))
        assert [found["mean_difference"], found["largest_difference"]] == pytest.approx(
            [sum(gaps) / len(gaps), max(gaps)], abs=2e-4
        )
    found = evaluate(rows, "--precision", "q8", "--against", "f32", questions=None)["against"]
    assert found["precision"] == "f32" and 0 < found["overall"]["mean_difference"] < 0.05
    assert_refused(evaluate(lines(ticket_objects()), "--against", backwards, status=2), "none of the ids")


@pytest.mark.parametrize(
    "content, questions, causes",
    [
        ("state,team\na,returns\nb,refunds\n", QUESTIONS, ["line 3", '"team"', '"refunds" is not one of']),
        ("state,upset\na,maybe\n", QUESTIONS, ["line 2", '"maybe" is neither']),
        ("state,urgency\na,3\n", QUESTIONS, ["count from 0"]),
        ("state,stars\na,1\nb,2\n", STARS, ["could be levels counted from 0 or the levels' text"]),
        ("state,stars\na,0\nb,3\n", STARS, ["mix levels counted from 0 with"]),
        ("state,q\na,OK\n", {"q": {"type": "choice", "criteria": {"ok": None, "Ok": None}}}, ["fits 2 options"]),
        ("state,other\na,b\n", QUESTIONS, ["holds no labels"]),
        ('{"state": "a", "labels": {"upset": true}}\n{"state"\n', QUESTIONS, ["line 2: invalid JSON"]),
    ],
)
def test_a_label_that_is_wrong_or_ambiguous_stops_it_with_the_reason(evaluate, content, questions, causes):
    assert_refused(evaluate(content, questions=questions, status=2), *causes)


def test_the_whole_file_settles_what_a_number_means(evaluate):
    by_index = lines({"state": state, "labels": {"stars": level}} for level, state in enumerate("abc"))
    wanted = evaluate(by_index, questions=STARS)["score"]["log_loss"]
    for first in (0, 1):
        cells = table([["state", "label"], *([state, level] for level, state in enumerate("abc", first))])
        assert evaluate(cells, questions=STARS)["score"]["log_loss"] == wanted


def test_the_report_stands_alone_and_shows_text_as_text(evaluate, decisor, tmp_path):
    rows = [
        {"id": "<b>", "state": "<script>x</script>", "labels": {"upset": side, "urgency": 1}} for side in (True, False)
    ]
    evaluate(lines(rows), "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert not re.search(r"<script|<b>|https?:|src=|href=|url\(", page) and "&#60;script&#62;" in page
    assert page.count("<svg") == 6 and page.count('class="matrix"') == 2
    assert_refused(evaluate(lines(rows), "--report", tmp_path / "rows", status=2), ".html")
    assert_refused(evaluate(lines(rows), "--report", tmp_path / "no" / "r.html", status=2), "cannot write")
    shown = decisor("eval", tmp_path / "rows", "-m", ATTENTION, "--questions", tmp_path / "questions.json").stdout
    assert re.search(r"^Accuracy +50\.0% ", shown, re.MULTILINE)
