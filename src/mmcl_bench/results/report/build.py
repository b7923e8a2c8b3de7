"""From folders of runs to a finished report."""

from collections.abc import Sequence
from pathlib import Path

from mmcl_bench.results.report.folder import write_folder
from mmcl_bench.results.report.latex import render_latex
from mmcl_bench.results.report.markdown import render_markdown
from mmcl_bench.results.report.page import render_page
from mmcl_bench.results.report.plots import render_figures
from mmcl_bench.results.report.protocols import group_runs
from mmcl_bench.results.report.runs import find_runs, printable
from mmcl_bench.results.report.spreadsheets import render_challenges, render_runs, render_summary
from mmcl_bench.results.report.tables import tabulate
from mmcl_bench.results.report.terminal import print_report


def build_report(folders: Sequence[Path], out: Path, reference: str | None, figures: int | None) -> None:
    """Figure files cost more than all the rest, so only the `figures` largest protocols get them."""
    runs, skipped = find_runs(folders)
    protocols = group_runs(runs, reference)
    tables = [tabulate(protocol) for protocol in protocols]

    files = {
        "index.html": render_page(tables, skipped).encode(),
        "report.md": render_markdown(tables, skipped).encode(),
        "summary.csv": render_summary(protocols).encode(),
        "challenges.csv": render_challenges(protocols).encode(),
        "runs.csv": render_runs(protocols, skipped).encode(),
        **{f"tables/{table.protocol.file_stem}.tex": render_latex(table).encode() for table in tables},
    }
    if figures is None:
        figures = 12 if len(runs) <= 500 else 4
    drawable = [protocol for protocol in protocols if protocol.counted_runs]
    drawable.sort(key=lambda protocol: (protocol.split != "test", -len(protocol.counted_runs)))
    for protocol in drawable[:figures]:
        files |= {f"figures/{name}": content for name, content in render_figures(protocol).items()}
    write_folder(out, files)

    print_report(tables, skipped)
    counted = len({run for protocol in protocols for run in protocol.counted_runs})
    print(f"\nCounted {counted} of {len(runs)} runs. Open {printable(str(out / 'index.html'))}")
    if len(drawable) > figures:
        print(f"Figure files cover {figures} of {len(drawable)} protocols; --figures {len(drawable)} draws them all.")
