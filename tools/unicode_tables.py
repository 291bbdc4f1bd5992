#!/usr/bin/env python3
"""Writes src/text/unicode_tables.c by probing the `tokenizers` library.

That library takes letters and numbers from one Unicode version and NFC from a much older one, so no single Unicode
database describes it. Asking it about every code point does. Usage: tools/unicode_tables.py [OUTPUT]
"""

import functools
import itertools
import sys
import textwrap
from collections.abc import Iterable
from pathlib import Path

import tokenizers

BLOCK_SIZE = 64  # UNICODE_BLOCK_SIZE in unicode.h
KIND_PATTERNS = {1: r"\p{L}", 2: r"\p{N}", 3: r"\s"}  # UnicodeKind
UNSTABLE_STARTER, FIRST_MARK = 1, 2  # the values of unicode_order()
LOWEST_MARK, HIGHEST_MARK = "\u0334", "\u0345"  # combining classes 1 and 240

CHARACTERS = [chr(point) for point in range(0x110000) if not 0xD800 <= point <= 0xDFFF]
SYLLABLES = range(0xAC00, 0xD7A4)  # Hangul, which nfc.c takes apart and joins by arithmetic

NFC = tokenizers.normalizers.NFC()
NFD = tokenizers.normalizers.NFD()


def nfc(text: str) -> str:
    return str(NFC.normalize_str(text))


def nfd(text: str) -> str:
    return str(NFD.normalize_str(text))


def probe_kinds() -> dict[str, int]:
    kinds: dict[str, int] = {}
    for kind, pattern in KIND_PATTERNS.items():
        remover = tokenizers.normalizers.Replace(tokenizers.Regex(pattern), "")
        for start in range(0, len(CHARACTERS), 4096):
            chunk = CHARACTERS[start : start + 4096]
            kinds.update(dict.fromkeys(set(chunk) - set(remover.normalize_str("".join(chunk))), kind))
    return kinds


def swaps(first: str, second: str) -> bool:
    """Whether canonical ordering moves `second` in front of `first`."""
    return nfd(first + second) != first + second


def compare_marks(left: str, right: str) -> int:
    return swaps(left, right) - swaps(right, left)


def probe_mark_orders(undecomposed: Iterable[str]) -> dict[str, int]:
    """Numbers the combining classes consecutively: NFC depends only on their order."""
    marks = [mark for mark in undecomposed if swaps(HIGHEST_MARK, mark) or swaps(mark, LOWEST_MARK)]
    marks.sort(key=functools.cmp_to_key(compare_marks))
    orders = {marks[0]: FIRST_MARK}
    for previous, mark in itertools.pairwise(marks):
        orders[mark] = orders[previous] + swaps(mark, previous)
    return orders


def probe_orders(decompositions: dict[str, str], compositions: dict[tuple[str, str], str]) -> dict[str, int]:
    orders = {second: UNSTABLE_STARTER for _, second in compositions}
    orders |= probe_mark_orders(character for character in CHARACTERS if character not in decompositions)
    for character, parts in decompositions.items():
        if nfc(character) != character or parts[0] in orders:
            orders[character] = UNSTABLE_STARTER
    assert max(orders.values()) < 64
    return orders


def c_array(declaration: str, items: Iterable[object]) -> str:
    rows = textwrap.fill(" ".join(f"{item}," for item in items), 120, initial_indent="    ", subsequent_indent="    ")
    return f"const {declaration}[] = {{\n{rows}\n}};\n"


def property_tables(kinds: dict[str, int], orders: dict[str, int]) -> list[str]:
    limit = (ord(max(kinds.keys() | orders.keys())) // BLOCK_SIZE + 1) * BLOCK_SIZE
    values = bytes(kinds.get(chr(point), 0) | orders.get(chr(point), 0) << 2 for point in range(limit))
    blocks: dict[bytes, int] = {}
    index = [blocks.setdefault(values[at : at + BLOCK_SIZE], len(blocks)) for at in range(0, limit, BLOCK_SIZE)]
    assert index[:2] == [0, 1], "unicode.h reads ASCII without the index"
    return [
        f"const uint32_t unicode_limit = {limit:#x};\n",
        c_array("uint16_t unicode_block_index", index),
        c_array("uint8_t unicode_blocks", b"".join(blocks)),
    ]


def normalization_tables(decompositions: dict[str, str], compositions: dict[tuple[str, str], str]) -> list[str]:
    entries: list[str] = []
    pool: list[str] = []
    for character, parts in decompositions.items():
        if ord(character) not in SYLLABLES:
            entries.append(f"{{{ord(character):#x},{len(pool)},{len(parts)}}}")
            pool += (hex(ord(part)) for part in parts)
    pairs = [
        f"{{{ord(first):#x},{ord(second):#x},{ord(composed):#x}}}"
        for (first, second), composed in sorted(compositions.items())
        if ord(composed) not in SYLLABLES
    ]
    return [
        f"const size_t unicode_decomposition_count = {len(entries)};\n",
        c_array("UnicodeDecomposition unicode_decompositions", entries),
        c_array("uint32_t unicode_decomposition_parts", pool),
        f"const size_t unicode_composition_count = {len(pairs)};\n",
        c_array("UnicodeComposition unicode_compositions", pairs),
    ]


def main() -> None:
    default = Path(__file__).resolve().parent.parent / "src/text/unicode_tables.c"
    output = Path(sys.argv[1]) if len(sys.argv) > 1 else default
    decompositions = {character: parts for character in CHARACTERS if (parts := nfd(character)) != character}
    compositions = {
        (nfc(parts[:-1]), parts[-1]): character
        for character, parts in decompositions.items()
        if nfc(character) == character
    }
    heading = (
        f"/* Generated by tools/unicode_tables.py from the behaviour of tokenizers {tokenizers.__version__}."
        ' Do not edit. */\n#include "text/unicode.h"\n\n/* clang-format off */'
    )
    properties = property_tables(probe_kinds(), probe_orders(decompositions, compositions))
    normalization = normalization_tables(decompositions, compositions)
    output.write_text("\n".join([heading, *properties, *normalization, "/* clang-format on */\n"]))


if __name__ == "__main__":
    main()
