"""Whose work a public set of tasks is."""

from trufflebench.support.fields import OpenTable, Text


class TaskSet(OpenTable):
    name: Text
    licence: Text
    credit: Text
    labelled_by: Text

    def in_words(self) -> str:
        return (
            f"Tasks from {self.name}, by {self.credit}. Licence: {self.licence}. "
            f"Labelled by: {self.labelled_by}."
        )
