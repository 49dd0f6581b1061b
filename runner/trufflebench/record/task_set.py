"""Whose work a public set of tasks is."""

from trufflebench.support.fields import OpenTable, Text


class TaskSet(OpenTable):
    name: Text
    licence: Text
    credit: Text
    labelled_by: Text
