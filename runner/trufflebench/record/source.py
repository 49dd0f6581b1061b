"""What a run keeps of its inputs, so that it can be graded and checked on another machine."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import RootModel

from trufflebench.record.run import RunRecord
from trufflebench.support.documents import validate
from trufflebench.support.errors import InputError
from trufflebench.support.json_stream import JsonStream
from trufflebench.support.staging import staged_file, write_whole
from trufflebench.support.tokens import VOCABULARY_FILE, VOCABULARY_SHA256

# These names have a dot, so that they cannot clash with an arm's folder.
SOURCE_FOLDER = "source.files"
FILE_HASHES_FILE = "files.json"

FileHashes = Iterable[tuple[str, dict[str, str]]]  # each snapshot's name, and its hashes by path


def store_source(directory: Path, by_sha256: Mapping[str, bytes]) -> None:
    (directory / SOURCE_FOLDER).mkdir(exist_ok=True)
    for sha256, content in by_sha256.items():
        if stored_source(directory, sha256) is None:
            write_whole(directory / SOURCE_FOLDER / sha256, content)


def stored_source(directory: Path, sha256: str) -> bytes | None:
    """None if it is missing or has changed."""
    return _checked(directory / SOURCE_FOLDER / sha256, sha256)


def store_vocabulary(directory: Path, vocabulary: Path) -> None:
    if stored_vocabulary(directory) is None:
        kept = directory / SOURCE_FOLDER / VOCABULARY_FILE
        kept.unlink(missing_ok=True)
        try:
            kept.hardlink_to(vocabulary / VOCABULARY_FILE)
        except OSError:
            shutil.copyfile(vocabulary / VOCABULARY_FILE, kept)


def stored_vocabulary(directory: Path) -> Path | None:
    """The folder for a Tokenizer, if the run's copy is whole."""
    folder = directory / SOURCE_FOLDER
    return folder if _checked(folder / VOCABULARY_FILE, VOCABULARY_SHA256) else None


def store_file_hashes(directory: Path, hashes: FileHashes) -> None:
    with staged_file(directory / FILE_HASHES_FILE) as staged, staged.open("w") as file:
        file.write("{")
        for number, (name, files) in enumerate(hashes):
            file.write(f"{',' * bool(number)}\n{json.dumps(name)}: {json.dumps(files, indent=0)}")
        file.write("\n}\n")


def stored_file_hashes(directory: Path, run: RunRecord) -> FileHashes:
    """Yields one snapshot's hashes at a time, so damage may be raised only after the last."""
    if run.format == 1:
        return
    path, counts = directory / FILE_HASHES_FILE, {}
    with suppress(InputError, OSError), path.open("rb") as file:
        stream = JsonStream(path, file)
        for name in stream.keys():  # noqa: SIM118 - it is no dict
            files = validate(RootModel[dict[str, str]], stream.value(), path).root
            counts[name] = len(files)
            yield name, files
        stream.expect_end()
        if counts == {name: it.files for name, it in run.corpora.items()}:
            return
    raise InputError(f"{path}: is missing or damaged. Restore it from a copy of the run.")


def _checked(path: Path, sha256: str) -> bytes | None:
    with suppress(OSError):
        if path.is_file() and hashlib.sha256(content := path.read_bytes()).hexdigest() == sha256:
            return content
    return None
