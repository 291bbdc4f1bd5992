"""A small labelled data set, and ways to save it."""

import csv
import io
import json

QUESTIONS = {
    "team": {
        "type": "choice",
        "instructions": "Who handles it?",
        "criteria": {"returns": "Damaged goods", "late_order": None},
    },
    "upset": {"type": "noul", "instructions": "Is the writer upset?"},
    "urgency": {"type": "score", "instructions": "How urgent?", "criteria": ["Routine", "Soon", "Today"]},
}
HEADER = ["id", "state", "team", "upset", "urgency"]
TICKETS = [
    ["T1", "The café’s lamp came broken; it cost 40 €.", "returns", "true", "2"],
    ["T2", 'Where is my 5" disk, and "why" so late?', "late_order", "true", "1"],
    ["T3", "Two lines:\nthanks, all fine", "returns", "false", "0"],
    ["T4", "No hurry", "late_order", "false", "0"],
]


def table(rows, delimiter=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **({"lineterminator": "\n"} | options)).writerows(rows)
    return text.getvalue()


def lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def parsed_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def parsed_table(path, delimiter=","):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def ticket_objects():
    return [
        {"id": id, "state": state, "labels": {"team": team, "upset": upset == "true", "urgency": int(urgency)}}
        for id, state, team, upset, urgency in TICKETS
    ]


def saved(folder, name, content):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def questions_file(folder, questions=QUESTIONS):
    return saved(folder, "questions.json", json.dumps(questions))


def numbered_rows(count):
    words = ["late", "broken", "fine", "lost", "wet", "thanks", "refund"]
    return [
        {"state": f"Parcel {n}: " + " ".join(words[(n + k * k) % 7] for k in range(1 + n % 5))} for n in range(count)
    ]
