"""python -m benchmarks.report"""

from pathlib import Path

import click

from benchmarks import chart, samples
from benchmarks.harness import ROOT
from benchmarks.sections import SECTIONS
from benchmarks.tables import section_table
from benchmarks.targets import ratio_table

_PAGE = ROOT / "docs/reference/performance.md"
_BEGIN, _END = "<!-- Written by `python -m benchmarks.report`, from here. -->", "<!-- To here. -->"


@click.command()
@click.option("--samples", "path", type=click.Path(exists=True, path_type=Path), default=samples.PATH)
@click.option("--draft", type=click.Path(file_okay=False, path_type=Path), help="Write here, not in docs.")
def main(path, draft):
    """Write the saved samples into docs/reference/performance.md, and draw docs/reference/performance.svg."""
    saved = samples.load(path)
    sections = {name: saved[name] for name in SECTIONS if name in saved}
    unfit = [name for name, each in sections.items() if each.scale != 1 or len(set(each.runs.values())) > 1]
    if unfit and not draft:
        raise click.ClickException(
            f"Measured with --scale or --peer: {' '.join(unfit)}. Run those again in full, or pass --draft."
        )
    before, _, rest = _PAGE.read_text().partition(_BEGIN)
    _, end, after = rest.partition(_END)
    if not end:
        raise click.ClickException(f"{_PAGE.name} needs the lines {_BEGIN} and {_END}")
    folder = draft or _PAGE.parent
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "performance.svg").write_text(chart.svg(sections))
    (folder / _PAGE.name).write_text("\n\n".join([before + _BEGIN, *_blocks(sections), _END + after]))
    click.echo(f"Wrote {_PAGE.name} and performance.svg in {folder}.")


def _blocks(sections):
    yield "![Bar charts of eventstore and its peers. The tables below have the figures.](performance.svg)"
    yield f"Measured on {'; and on '.join(dict.fromkeys(each.machine for each in sections.values()))}."
    yield "A figure is the median of the rounds, with their range in brackets."
    yield "## Ratios"
    yield ratio_table(sections)
    yield "## Every figure"
    for name, section in sections.items():
        rounds = max((len(values) for row in section.rows.values() for values in row.values()), default=0)
        yield f"`make bench ARGS={name}`, {rounds} round{'s' * (rounds != 1)}:"
        yield section_table(section)


main()
