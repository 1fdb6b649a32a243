"""Give each trace the id that a user would write in a file of labels."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from autojudge.plumbing.files import unpacked_name
from autojudge.plumbing.text import encodable


def name_traces(files: Mapping[Path, Sequence[tuple[str, int]]]) -> dict[Path, list[str]]:
    """Return unique ids, given the own id (or "") and the line (or 0) of each trace in each file.

    Traces that would share an id all give it up, so that a label never falls on the wrong one.
    """
    file_names = _file_names(list(files))

    def choices() -> Iterator[list[str]]:
        for path, name in file_names.items():
            for position, (own_id, line) in enumerate(files[path], start=1):
                within = [f"{name}:{own_id}"] if own_id else []
                places = [name] if len(files[path]) == 1 else [*within, f"{name}:{line or position}"]
                yield [own_id, *places] if own_id else places

    # The other choices take much memory, and are seldom needed.
    first = [encodable(names[0]) for names in choices()]
    ids = iter(first if len(set(first)) == len(first) else _first_unshared(list(choices())))
    return {path: [next(ids) for _ in traces] for path, traces in files.items()}


def _file_names(paths: list[Path]) -> dict[Path, str]:
    """Return each stem with as many folders as tell it from its namesakes, and the suffix if none does."""
    stems = [(*path.absolute().parent.parts[1:], unpacked_name(path).stem) for path in paths]
    twins = Counter(stems)
    choices = []
    for path, parts in zip(paths, stems, strict=True):
        parts = (*parts[:-1], path.name) if twins[parts] > 1 else parts
        choices.append(["/".join(parts[-size:]) for size in range(1, len(parts) + 1)])
    return dict(zip(paths, _first_unshared(choices), strict=True))


def _first_unshared(choices: list[list[str]]) -> list[str]:
    """Return each list's first name that no other settles on. A number tells apart those that run out."""
    left = [[encodable(name) for name in reversed(names)] for names in choices]
    while True:
        holders = defaultdict(list)
        for names in left:
            holders[names[-1]].append(names)
        moving = [names for group in holders.values() if len(group) > 1 for names in group if len(names) > 1]
        if not moving:
            break
        for names in moving:
            names.pop()
    numbers: Counter[str] = Counter()
    unique = []
    for *_, name in left:
        numbered = name
        while len(holders[name]) > 1 and numbered in holders:
            numbers[name] += 1
            numbered = f"{name}#{numbers[name]}"
        unique.append(numbered)
    return unique
