"""mmcl-report: tables, figures and a web page from the runs under some folders."""

import argparse
import io
import sys
from collections.abc import Sequence
from pathlib import Path

from mmcl_bench.errors import UserError


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="mmcl-report", description="Tables, figures and a web page from your runs.")
    parser.add_argument(
        "folders", nargs="+", type=Path, metavar="FOLDER", help="searched for results.json at any depth"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="where to write (default: report/ in the first FOLDER)")
    parser.add_argument(
        "--reference",
        metavar="ROW",
        help="the method or row label that differences are taken against (default: finetune, else the first row)",
    )
    parser.add_argument(
        "--figures",
        type=int,
        metavar="N",
        help="write PDF and PNG figures for the N largest protocols (default: 12, or 4 if there are over 500 runs)",
    )
    options = parser.parse_args(arguments)
    if options.figures is not None and options.figures < 0:
        parser.error("--figures cannot be negative")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # an ASCII terminal has no ±

    from mmcl_bench.results.report.build import build_report  # after parsing, so that --help is instant

    try:
        build_report(options.folders, options.out or options.folders[0] / "report", options.reference, options.figures)
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
