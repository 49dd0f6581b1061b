from collections.abc import Iterable, Mapping
from typing import Any

from typer.core import TyperGroup


class WholeSummaries(TyperGroup):
    """Lists its commands with their summaries wrapped, where the default cuts them short."""

    def groups(self) -> Mapping[str, Iterable[str]]:
        return {"Commands": self.commands}

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in self.groups().items():
            with formatter.section(title):
                formatter.write_dl(
                    [(it, self.commands[it].get_short_help_str(999)) for it in names]
                )
