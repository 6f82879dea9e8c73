"""Markdown tables, for the docs and for what benchmarks print."""


def row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def header(*names: str, figures: bool = False) -> str:
    """After a blank line. With `figures`, all columns but the first are aligned to the right."""
    return f"\n{row(*names)}\n{row('---', *['---:' if figures else '---'] * (len(names) - 1))}"
