"""Holds every #include to the table of folders in docs/architecture.md, and every type name to one definition."""

import re
import sys
from collections import defaultdict
from pathlib import Path

ROOTS = ("src", "app", "bindings/js/native")
_TYPE = re.compile(r"^(?:typedef (?:struct|union|enum)[^;{]*\{[^\n]*|)\} (\w+);|^struct (\w+) \{", re.MULTILINE)


def folder_table() -> dict[str, set[str]]:
    """Each folder's name, and those of the folders that it may include: rows of `| `PATH/` | job | a, b |`."""
    rows = re.findall(r"^\| `([\w/]+)/` \|.*\|(.*)\|$", Path("docs/architecture.md").read_text("utf-8"), re.MULTILINE)
    return {path: set(re.findall(r"\w+", uses)) for path, uses in rows}


def include_faults(source: Path, table: dict[str, set[str]]) -> list[str]:
    folder = max((path for path in table if source.is_relative_to(path)), key=len, default=None)
    if folder is None:
        return [f"{source}: its folder is not in the table"]
    faults = []
    for header in re.findall(r'^#include "(\w+/[\w/]+\.h)"', source.read_text("utf-8"), re.MULTILINE):
        used = header.partition("/")[0]
        if used not in table[folder] and used != Path(folder).name:
            faults.append(f"{source}: includes {header}, but the table does not let {folder}/ use {used}")
        elif used == "engine" and header != "engine/engine.h" and folder not in ("src/engine", "app/quantizer"):
            faults.append(f"{source}: includes {header}, but must reach the engine through engine/engine.h")
    return faults


def type_faults(sources: list[Path]) -> list[str]:
    """Each instruction set has its own Vector, and the browser's hub stands in for the native one."""
    places = defaultdict(list)
    for source in sources:
        if not source.name.startswith("vector_") and not source.is_relative_to("bindings"):
            for names in _TYPE.findall(source.read_text("utf-8")):
                places["".join(names)].append(str(source))
    return [f"{name} is defined in {' and '.join(paths)}" for name, paths in places.items() if len(paths) > 1]


def main() -> None:
    table = folder_table()
    sources = sorted(path for root in ROOTS for path in Path(root).rglob("*.[ch]"))
    faults = [fault for source in sources for fault in include_faults(source, table)] + type_faults(sources)
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
