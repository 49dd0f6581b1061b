"""The config that makes a stored run again, with every revision pinned as it was."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from trufflebench.builds.binaries import find_binary
from trufflebench.execution.resume import with_corpora_of
from trufflebench.execution.selection import Request
from trufflebench.record.run import (
    MANIFEST_FILE,
    RUN_FILE,
    ArmRecord,
    BuildRecord,
    CorpusRecord,
    RunRecord,
)
from trufflebench.sources import git
from trufflebench.sources.archives import unpacked_directory
from trufflebench.sources.cache_entries import is_intact
from trufflebench.sources.corpora import locate_source
from trufflebench.sources.downloads import sha256_of
from trufflebench.sources.snapshots import SnapshotStore
from trufflebench.support.documents import Model, parse_toml, read_bytes, suggest
from trufflebench.support.errors import InputError, Problems
from trufflebench.support.fields import as_written, is_url
from trufflebench.tasks.task import Manifest
from trufflebench.workloads.registry import WORKLOADS

_PROGRAM_KEYS = ("binary", "source", "revision", "features")
_COPIED_KEYS = ("workloads", "rounds", "scope", "timeouts", "container")


@dataclass(frozen=True)
class Supplied:
    """Where things are now, if not where the record has them."""

    config: Path | None = None
    roots: Mapping[str, Path] = field(default_factory=dict)
    binaries: Mapping[str, Path] = field(default_factory=dict)
    sources: Mapping[str, str] = field(default_factory=dict)
    inference: Mapping[str, Path] = field(default_factory=dict)

    def arguments(self) -> list[str]:
        named: dict[str, Mapping[str, Path | str]] = {
            "--root": self.roots,
            "--binary": self.binaries,
            "--source": self.sources,
            "--inference": self.inference,
        }
        words = ["--config", _absolute(self.config)] if self.config else []
        for option, places in named.items():
            words += [
                word for name, it in places.items() for word in (option, f"{name}={_absolute(it)}")
            ]
        return words


def request_for(directory: Path, run: RunRecord, manifest: Manifest, supplied: Supplied) -> Request:
    """Raises InputError with all that cannot be had, and how to supply it."""
    record = directory.absolute() / RUN_FILE
    try:
        config = _Rebuilder(record, run, supplied).config(manifest)
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{record}: config: is damaged ({error!r}). Restore it.") from error
    request = Request(
        record,
        sandbox=run.sandbox,
        reindex=run.options.reindex,
        verb=("reproduce", str(record.parent), *supplied.arguments()),
        absent_corpora=run.absent_corpora,
        instructions={name: it.instructions for name, it in run.arms.items() if it.instructions},
        config_data=config,
    )
    as_recorded = {name: it for name, it in run.corpora.items() if name not in supplied.roots}
    return with_corpora_of(run.model_copy(update={"corpora": as_recorded}), request)


class _Rebuilder:
    def __init__(self, record: Path, run: RunRecord, supplied: Supplied) -> None:
        self._record, self._run, self._supplied = record, run, supplied
        self._original = supplied.config or Path(run.config_path)
        self._problems = Problems()

    def config(self, manifest: Manifest) -> dict[str, Any]:
        run, recorded = self._run, self._run.config
        builds = {arm.build.name: arm for arm in run.arms.values()}
        self._check_names("--root", self._supplied.roots, run.corpora)
        self._check_names("--binary", self._supplied.binaries, builds)
        self._check_names("--source", self._supplied.sources, builds)
        self._check_names("--inference", self._supplied.inference, run.arms)
        config = {key: recorded[key] for key in _COPIED_KEYS if key in recorded}
        config["manifest"] = MANIFEST_FILE
        if len(run.task_ids) < len(manifest.tasks):
            config["tasks"] = list(run.task_ids)
        if run.home:
            config["home"] = run.home
        # A model whose folder is not here is downloaded.
        folders = {name: self._on_disk(it) for name, it in recorded["models"].items()}
        config["models"] = {name: as_written(it) for name, it in folders.items() if it}
        config["corpora"] = self._table("corpora", run.corpora, partial(self._corpus, manifest))
        config["builds"] = self._table("builds", builds, self._build)
        config["arms"] = self._table("arms", run.arms, self._arm)
        for name in run.workloads:
            with self._problems.blaming(self._record, name):
                config |= WORKLOADS[name].config_from(recorded, self._supplied_config())
        self._problems.raise_if_any()
        return config

    def _table(
        self, key: str, records: Mapping[str, Model], rebuild: Callable[[str, Model], Any]
    ) -> dict[str, Any]:
        table = {}
        for name, record in records.items():
            with self._problems.blaming(self._record, f"{key}.{name}"):
                table[name] = rebuild(name, record)
        return table

    def _corpus(self, manifest: Manifest, name: str, corpus: CorpusRecord) -> dict[str, Any]:
        # The config's own words come first, since its variables may hold credentials.
        stated, own = self._run.config["corpora"], corpus.corpus or name
        entry, root = stated.get(name) or corpus.origin or {}, Path(corpus.root)
        entry = stated[own] if name not in stated and "source" in stated.get(own, {}) else entry
        is_kept = corpus.snapshot and SnapshotStore(root, own).find(corpus.snapshot)
        subfolder = manifest.snapshots[name].subfolder if name in manifest.snapshots else None
        root = [root, *root.parents][len(Path(subfolder or "").parts)]  # the corpus's own root
        in_place = {"in_place": True} if entry.get("in_place") else {}
        if name in self._supplied.roots:
            return {"path": _written(self._supplied.roots[name]), **in_place}
        if "package" in entry:
            return dict(entry)
        if "archive" in entry:
            is_unpacked = is_intact(unpacked_directory(entry["sha256"]))
            located = as_written(self._located(entry["archive"]) or "")
            if archive := located or (is_unpacked and entry["archive"]):
                return {"archive": archive, "sha256": entry["sha256"]}
        elif "source" in entry:
            if source := self._located(entry["source"]):
                return {"source": as_written(source), "revision": corpus.commit}
        elif is_kept and not in_place:
            return {"path": as_written(root)}
        elif found := self._on_disk(entry.get("path", "")) or self._on_disk(as_written(root)):
            if corpus.commit and git.checked_out_commit(found) not in (None, corpus.commit):
                return {"source": as_written(found), "revision": corpus.commit}
            return {"path": as_written(found), **in_place}
        was_at = entry.get("archive") or entry.get("source") or root
        at_commit = f", checked out at {corpus.commit}" if corpus.commit else ""
        raise InputError(
            f"{was_at} is not here. Pass --root {name}=DIR, with its files{at_commit}."
        )

    def _build(self, name: str, arm: ArmRecord) -> dict[str, Any]:
        build, entry = arm.build, self._run.config["builds"][name]
        if build.baseline and name not in self._supplied.binaries:
            return {"baseline": build.baseline}
        keys = self._tool_keys(entry) if build.definition else {}
        program = self._program(name, build, entry) if build.binary_sha256 else {}
        if "binary" in program:
            keys = {key: it for key, it in keys.items() if key not in ("build", "artifact")}
        return keys | program

    def _tool_keys(self, entry: Mapping[str, Any]) -> dict[str, Any]:
        """Those of any tool but trufflepig, with each path in full."""

        def located(table: Mapping[str, Any], key: str) -> dict[str, Any]:
            if key not in table:
                return dict(table)
            if (found := self._on_disk(table[key])) is None:
                raise InputError(
                    f"{table[key]} is not here. Pass --config FILE, since that "
                    "path is relative to the config."
                )
            return {**table, key: as_written(found)}

        keys = located(entry, "script")
        if "install" in keys:
            keys["install"] = located(keys["install"], "lock")
        if "models" in keys:
            keys["models"] = {name: located(it, "path") for name, it in keys["models"].items()}
        return {key: it for key, it in keys.items() if key not in _PROGRAM_KEYS}

    def _program(self, name: str, build: BuildRecord, entry: Mapping[str, Any]) -> dict[str, Any]:
        assert build.binary_sha256
        if name in self._supplied.binaries:
            return {"binary": _written(self._supplied.binaries[name])}
        is_of_a_commit = build.commit and not build.worktree_sha256
        given = self._supplied.sources.get(name)
        source = _absolute(given) if given else self._located(entry.get("source", ""))
        if is_of_a_commit and source:
            return {
                "source": as_written(source),
                "revision": build.commit,
                "features": build.features,
            }
        own_name = os.path.basename(entry.get("artifact") or entry.get("binary", ""))
        if kept := find_binary(build.binary_sha256, own_name if build.definition else build.tool):
            return {"binary": as_written(kept.path)}
        file = self._on_disk(entry.get("binary", ""))
        if file and file.is_file() and sha256_of(file) == build.binary_sha256:
            return {"binary": as_written(file)}
        compiling = f", or --source {name}=DIR_OR_URL with commit {build.commit}"
        raise InputError(
            f"the binary with SHA-256 {build.binary_sha256} is not here. "
            f"Pass --binary {name}=PATH{compiling if is_of_a_commit else ''}."
        )

    def _arm(self, name: str, _: ArmRecord) -> dict[str, Any]:
        entry = dict(self._run.config["arms"][name])
        if written := entry.get("inference"):
            file = self._supplied.inference.get(name) or self._on_disk(written)
            if file is None:
                raise InputError(f"{written} is not here. Pass --inference {name}=FILE.")
            entry["inference"] = _written(file)
        return entry

    def _supplied_config(self) -> dict[str, Any] | None:
        path = self._supplied.config
        return dict(parse_toml(path, read_bytes(path))) if path else None

    def _located(self, written: str) -> str | None:
        """A URL, or a path that exists here."""
        with suppress(InputError):
            found = locate_source(written, self._original) if written else None
            if isinstance(found, str) or (found and os.path.exists(found)):
                return str(found)
        return None

    def _on_disk(self, written: str) -> Path | None:
        found = self._located(written)
        return Path(found) if found and not is_url(found) else None

    def _check_names(
        self, option: str, given: Mapping[str, object], known: Mapping[str, object]
    ) -> None:
        for name in (it for it in given if it not in known):
            self._problems.found.append(
                f"{option}: the run has no {name!r}. {suggest(name, known)}"
            )


def _written(place: Path | str) -> str:
    return as_written(_absolute(place))


def _absolute(place: Path | str) -> str:
    return str(place) if is_url(str(place)) else os.path.abspath(os.path.expanduser(place))
