"""Which files of a directory belong in its snapshot."""

import fnmatch
import os
import re
import shutil
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from trufflebench.errors import InputError
from trufflebench.sources.git import git

VERSION_CONTROL = frozenset({".git", ".hg", ".svn", ".bzr", ".jj", ".sl", "_darcs", "CVS"})

_SECRETS = (
    *(".env", ".env.*", "*.env", ".envrc", ".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass"),
    *(".git-credentials", ".htpasswd", "credentials.json", "credentials.toml", "secrets.y*ml"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "*.pem", "*.key", "*.p12", "*.pfx", "*.jks"),
    *("*.keystore", "*.kdbx", "*.tfstate", "*.tfstate.*", "*.tfvars"),
    *(".ssh", ".aws", ".azure", ".gnupg", ".kube", ".docker"),
)
_SECRET = re.compile("|".join(map(fnmatch.translate, _SECRETS)), re.IGNORECASE)
_TEMPLATE = re.compile(r"\.(example|sample|template|dist)$")
_NO_MONITOR = ("-c", "core.fsmonitor=false")  # it would start a daemon in the checkout
_SUBMODULE_MODE = "160000"

UNTRACKED = "not tracked by git"
SECRET = "named like secrets"
OUR_OWN = "holding trufflebench's results or cache"


@dataclass
class Listing:
    paths: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # the reason; a folder ends in a slash

    def why_left_out(self, path: str) -> str | None:
        places = (path, *(f"{parent}/" for parent in Path(path).parents))
        return next((self.left_out[it] for it in places if it in self.left_out), None)


def list_directory(root: Path, our_own: Collection[Path] = ()) -> Listing:
    """What git tracks there, or if it tracks nothing there, what is not a well-known secret."""
    listing = Listing()
    checkout = next(filter(_is_checkout, (root, *root.parents)), None)
    if checkout:
        _add_tracked(listing, checkout, root.relative_to(checkout), "")
    if not listing.paths and checkout != root:
        listing = Listing()
        _add_plain(listing, root, "", our_own, keep_secrets=False)
    return listing


def list_unpacked(root: Path, *, keep_secrets: bool) -> Listing:
    """For an export or archive in the cache, whatever checkout the cache itself may lie in."""
    listing = Listing()
    _add_plain(listing, root, "", None, keep_secrets=keep_secrets)
    return listing


def _is_checkout(folder: Path) -> bool:
    """A linked worktree counts even if git cannot read it, or its ignored files would get in."""
    return os.path.isfile(folder / ".git") or os.path.isdir(folder / ".git/objects")


def _is_working_checkout(folder: Path) -> bool:
    """Below a corpus's root, a `.git` that leads nowhere was most likely copied with its folder."""
    return _is_checkout(folder) and git(folder, "rev-parse", "--git-dir", check=False) is not None


def _add_tracked(listing: Listing, checkout: Path, folder: Path, prefix: str) -> None:
    """`folder` is the part of the checkout to list, and `prefix` its path in the listing."""
    skipped = len(f"{folder}/") if folder.parts else 0
    staged = (entry.partition("\t") for entry in _ls_files(checkout, folder, "--stage"))
    for path, about in {path: about for about, _, path in staged}.items():
        if not about.startswith(_SUBMODULE_MODE):
            listing.paths.append(prefix + path[skipped:])
        elif _is_checkout(checkout / path):
            _add_tracked(listing, checkout / path, Path(), f"{prefix}{path[skipped:]}/")
    for path in _ls_files(checkout, folder, "--others", "--directory", "--no-empty-directory"):
        listing.left_out[prefix + path[skipped:]] = UNTRACKED


def _ls_files(checkout: Path, folder: Path, *options: str) -> list[str]:
    fix = "or give the corpus in_place = true"
    if not shutil.which("git"):
        raise InputError(f"{checkout} is a checkout, but git is not on PATH. Install it, {fix}.")
    try:
        said = git(checkout, *_NO_MONITOR, "ls-files", "-z", *options, "--", f":(literal){folder}")
    except InputError as error:
        raise InputError(
            f"git cannot say which files of {checkout} it tracks ({error}). Mend that, {fix}."
        ) from error
    return list(filter(None, (said or "").split("\0")))


def _add_plain(
    listing: Listing,
    root: Path,
    prefix: str,
    our_own: Collection[Path] | None,
    *,
    keep_secrets: bool,
) -> None:
    """Without `our_own` it is no user's folder, and no checkout inside it is asked."""
    with os.scandir(root / prefix) as entries:
        found = [(it.name, it.is_dir(follow_symlinks=False)) for it in entries]
    for name, is_folder in sorted(found):
        path = prefix + name + "/" * is_folder
        if name in VERSION_CONTROL:
            continue
        if not keep_secrets and _SECRET.match(name) and not _TEMPLATE.search(name):
            listing.left_out[path] = SECRET
        elif not is_folder:
            listing.paths.append(path)
        elif our_own is not None and root / path in our_own:
            listing.left_out[path] = OUR_OWN
        elif our_own is not None and _is_working_checkout(root / path):
            _add_tracked(listing, root / path, Path(), path)
        else:
            _add_plain(listing, root, path, our_own, keep_secrets=keep_secrets)
