import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_table_of_methods_against_scenarios_is_the_generated_one():
    table = runpy.run_path(str(ROOT / "scripts" / "method_table.py"))["table"]()
    assert table in (ROOT / "docs" / "methods.md").read_text(encoding="utf-8"), "Paste in scripts/method_table.py's."
