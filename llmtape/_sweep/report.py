"""A sweep's rows as a table: one entry for each cause, the worst first."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from llmtape._sweep.outcomes import HALF, OUTCOMES, SPOILED, Row

_MOST = {"repeated": 4, "different": 5, "raised": 4, "unrecorded": 2}  # causes on a page
_INDENT = " " * 14
SEES = "The sweep sees only model calls, and the tools and services that are taped."


class Rows(list[Row]):
    """What `sweep` returns. It prints as the table."""

    def __repr__(self) -> str:
        return "\n".join([*table({"": self}, is_whole=True), SEES])


def table(tests: Mapping[str, Iterable[Row]], is_whole: bool) -> Iterator[str]:
    causes: dict[tuple[str, str], list[tuple[str, Row]]] = defaultdict(list)
    for test, rows in sorted(tests.items()):
        for row in rows:
            causes[row.outcome, row.cause].append((test, row))
    counts = Counter(row.outcome for cases in causes.values() for _, row in cases)
    totals = [_some(counts.total(), "fault")]
    totals += [f"{counts[outcome]:,} {outcome}" for outcome in OUTCOMES if counts[outcome]]
    title = next(iter(tests)) if len(tests) == 1 else _some(len(tests), "test")
    yield (title and f"{title}: ") + ", ".join(totals)
    for outcome, most in _MOST.items():
        found = [cases for (kind, _), cases in causes.items() if kind == outcome]
        found.sort(key=_urgency, reverse=True)
        shown = found if is_whole else found[:most]
        for cases in shown:
            yield from _entry(cases, names_tests=len(tests) > 1)
        if left := len(found) - len(shown):
            yield f"  {outcome:<11} and {_some(left, 'more cause')}, which -v shows"


def _urgency(cases: list[tuple[str, Row]]) -> tuple[bool, bool, int]:
    """That a client's error gets through is less of a surprise than the others."""
    row = cases[0][1]
    return row.cause.startswith(HALF), row.fault in SPOILED, len(cases)


def _entry(cases: list[tuple[str, Row]], names_tests: bool) -> Iterator[str]:
    (test, row), *others = cases
    yield f"  {row.outcome:<11} {row.call}, {row.fault}: {row.detail}"
    if others:
        faults = ", ".join(dict.fromkeys(each.fault for _, each in others))
        tests = len({name for name, _ in others})
        where = f" in {_some(tests, 'test')}" if names_tests else ""
        yield f"{_INDENT}and {len(others)} more{where}: {faults}"
    yield f"{_INDENT}{f'{test} with ' * names_tests}{row.override}"


def _some(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"
