"""Indexing each member and checking the result, since a failed index can still exit 0."""

from collections.abc import Mapping

from trufflebench.sources.fingerprints import Fingerprint
from trufflebench.subjects.failures import describe_failure
from trufflebench.subjects.trufflepig.control import Control
from trufflebench.subjects.trufflepig.replies import IndexCoverage, IndexStatus, read_reply
from trufflebench.support import progress
from trufflebench.support.errors import ArmError

_PLAUSIBLE_SHARE = 0.9  # builds differ a little in what they take for text


def index_members(control: Control) -> None:
    for corpus in control.layout.roots:  # one `index` call covers one member
        with progress.step(f"{control.client.journal.name}: indexing {corpus}"):
            call = control.ask(
                "index", corpus, "--no-daemon", timeout=control.setup.timeouts.index_seconds
            )
        if call.return_code != 0:
            advice = " (raise timeouts.index_seconds)" if call.ending == "timeout" else ""
            raise ArmError(f"{corpus}: {describe_failure(call)}{advice}")


def check_published(
    control: Control, fingerprints: Mapping[str, Fingerprint], *options: str
) -> None:
    for corpus, fingerprint in fingerprints.items():
        name = f"index of {corpus}"
        call = control.ask("status", corpus, *options)
        _, status = read_reply(call, IndexStatus)
        if status is None:
            control.client.journal.check(name, False, describe_failure(call), otherwise=ArmError)
            continue
        coverage = status.coverage or IndexCoverage()
        indexed = coverage.indexed_files or 0
        published = status.generation > 0 and (indexed > 0 or fingerprint.text_files == 0)
        counts = f"{indexed} of {fingerprint.text_files} text files"
        detail = f"{'' if published else 'not published: '}generation {status.generation}, {counts}"
        control.client.journal.check(name, published, detail, otherwise=ArmError)
        if indexed < _PLAUSIBLE_SHARE * fingerprint.text_files:
            control.client.journal.warn(f"the {name} holds only {counts}")
        if coverage.walk_failures:
            control.client.journal.warn(
                f"the {name} lacks {coverage.walk_failures} unreadable paths"
            )
