import pytest
from click.testing import CliRunner

from rungway.scripts.benchmarks import __main__ as command
from rungway.scripts.benchmarks.rows import BenchmarkRow, linear, within


@pytest.mark.parametrize(
    ("row", "ending"),
    [
        (BenchmarkRow("", "", "", 4.999, 5), "4.99× | 5× | **missed** |"),
        (BenchmarkRow("", "", "", 0.5, None), "0.50× | none |  |"),
        (within("", [0.1, 1.0, 0.2], 0.5), "0.50× | 1× | **missed** |"),
        (linear("", [1, 2, 16]), "1.50× | 1× | met |"),
        (linear("", [1, 1, 96]), "0.12× | 1× | **missed** |"),
    ],
)
def test_a_row_is_judged_by_its_worst_figure_unrounded(row, ending):
    assert row.markdown("section").endswith(ending)


def test_only_the_rows_that_a_page_lists_are_brought_up_to_date(tmp_path, monkeypatch):
    monkeypatch.setattr(command, "measure", lambda choice: [f"| {choice} | {work} | new |" for work in "ab"])
    page = tmp_path / "page.md"
    page.write_text("above\n| engine/8B | a | old |\n| engine/8B, GPU | a | old |\nbelow\n")
    assert CliRunner().invoke(command.main, ["engine/8B", "--into", str(page)]).exit_code == 0
    assert page.read_text() == "above\n| engine/8B | a | new |\n| engine/8B, GPU | a | old |\nbelow\n"
    assert CliRunner().invoke(command.main, ["engin"]).exit_code == 2
