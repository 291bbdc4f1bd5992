"""How far each contender's answers are from Decisor's f32: the mean of each question's largest change."""

import statistics
import sys

from contenders import Answers, Bits, Contender, Field
from probabilities import largest_difference
from reference.json_files import JsonObject

SAME_MODEL = 0.05  # no float mode comes near this, unless its conversion is wrong


def distances(field: Field, requests: list[JsonObject], *, every_variant: bool) -> dict[str, float]:
    """By name. Running every variant also warms each up."""

    def answers(contender: Contender) -> list[Answers]:
        with contender.ready(requests):
            return [contender.answer(request) for request in requests]

    exact = answers(field.exact)
    found = {}
    for contender in field.own + field.peers:
        if contender.variant and not every_variant:
            continue
        pairs = zip(exact, answers(contender), strict=True)
        changes = [largest_difference(wanted[name], given[name]) for wanted, given in pairs for name in wanted]
        found[contender.name] = statistics.mean(changes)
        print(f"  distance: {contender.name}: {found[contender.name]:.4f}", file=sys.stderr, flush=True)
        if contender.bits is Bits.FLOAT and not found[contender.name] < SAME_MODEL:
            sys.exit(f"{contender.name} is {found[contender.name]:.3f} from f32, so it is not running the same model")
    return found
