"""What `simulate` returns. pandas is imported with the first table that is asked for."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ...cluster.errors import InputError
from ...cluster.folder import Folder
from ...cluster.messages import hint
from ...sim.task import replay_command
from ..simulation import findings, tables
from ..simulation.cells import Cell
from ..simulation.comparisons import kept_values
from ..simulation.experiment import Experiment

if TYPE_CHECKING:
    from pandas import DataFrame


def replay_call(cell: str, replication: int) -> str:
    return f"result.replay({cell!r}, {replication})"


class SimulationResult:
    """Each table has a column for each parameter. `results` is what results.json holds."""

    def __init__(
        self,
        results: dict[str, Any],
        experiment: Experiment,
        function: Callable[..., Any] | None,
        folder: Folder,
        *,
        stays: bool,
    ) -> None:
        """Unless the folder `stays`, the values that were asked for are read from it now."""
        self.results = results
        self._experiment = experiment
        self._function = function
        self._folder = folder if stays else None
        self._files: dict[str, list[bytes]] = {}
        if experiment.spec.keep_values and not stays:
            self._files = {cell["name"]: list(kept_values(folder, cell).files()) for cell in results["cells"]}

    def __repr__(self) -> str:
        return "\n".join(findings.summary(self.results))

    @cached_property
    def summary(self) -> "DataFrame":
        """Each measure's mean."""
        return self._table("summary")

    @cached_property
    def performance(self) -> "DataFrame":
        """Each method's bias, coverage and so on."""
        return self._table("performance")

    @cached_property
    def method_differences(self) -> "DataFrame":
        """Each method against the reference, paired."""
        return self._table("method_differences")

    @cached_property
    def cell_differences(self) -> "DataFrame":
        """Each cell against its neighbours, paired by common random numbers."""
        return self._table("cell_differences")

    @cached_property
    def quantiles(self) -> "DataFrame":
        return self._table("quantiles")

    @cached_property
    def answers(self) -> "DataFrame":
        """Of a search."""
        return self._table("answers")

    @cached_property
    def problems(self) -> "DataFrame":
        """Each kind of error and warning, by cell and method."""
        table = self._table("problems")
        firsts = table.iloc[:, -3:-1].itertuples(index=False)
        table[table.columns[-1]] = [
            replay_command(self._folder.store, *first) if self._folder else replay_call(*first) for first in firsts
        ]
        return table

    @cached_property
    def values(self) -> "DataFrame":
        """A row for each replication."""
        import pandas as pd

        from ..simulation.values import values_table

        if not self._experiment.spec.keep_values:
            raise InputError("simulate: each replication's values are returned only with keep_values=True")
        cells = self.results["cells"]
        parts = []
        for cell in cells:
            files = kept_values(self._folder, cell).files() if self._folder else self._files[cell["name"]]
            parts.append(values_table(files, cell["replications"]).reset_index())
        values = pd.concat(parts, ignore_index=True)
        parameters = pd.DataFrame([cell["parameters"] for cell in cells], index=range(len(cells)))
        parameters = parameters.loc[parameters.index.repeat([len(part) for part in parts])].reset_index(drop=True)
        values.columns = tables.beside(list(parameters.columns), values.columns)
        return pd.concat([parameters, values], axis=1)

    def replay(self, cell: str, replication: int, *, debug: bool = False) -> dict[str, float | None]:
        """One replication's measures, from the function as it is now. `debug` opens pdb where it fails."""
        from ..simulation.replay import replay_task

        cells = self._cells()
        if cell not in cells:
            raise InputError(f"simulate: there is no cell '{cell}'; {hint(cell, list(cells)[:50])}")
        return replay_task(self._experiment, cells[cell], replication, self._function, debug)

    def _cells(self) -> dict[str, Cell]:
        spec = self._experiment.spec
        cells = spec.cells
        if spec.search:
            visited = (cell["parameters"][spec.search.parameter] for cell in self.results["cells"])
            cells = [spec.moved(cell, value) for value in set(visited) for cell in cells]
        return {cell.name: cell for cell in cells}

    def _table(self, name: str) -> "DataFrame":
        import pandas as pd

        table = tables.table(self.results, name)
        return pd.DataFrame(table.rows, columns=pd.Index(table.columns))
