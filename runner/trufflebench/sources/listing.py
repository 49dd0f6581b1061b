"""Which files of a directory belong in its snapshot."""

import fnmatch
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from trufflebench.sources.git import git
from trufflebench.support.errors import InputError

VERSION_CONTROL = frozenset({".git", ".hg", ".svn", ".bzr", ".jj", ".sl", "_darcs", "CVS"})

_SECRETS = (
    *(".env[._-]*", "*.env", ".envrc", ".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass"),
    *(".git-credentials", ".htpasswd", "credentials.json", "credentials.toml"),
    *("secrets.y*ml", "secrets.json", "secrets.toml"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.kdbx", "*.tfstate", "*.tfvars"),
    *(".ssh", ".aws", ".azure", ".gnupg", ".kube", ".docker"),
)
_SECRET = re.compile("|".join(map(fnmatch.translate, _SECRETS)), re.IGNORECASE)
_SSH_KEY = re.compile(r"id_(rsa|dsa|ecdsa|ed25519)([_-][^.]*)?", re.IGNORECASE)
_TEMPLATE = re.compile(r"\.(example|sample|template|dist)$")
_BACKUP_ENDING = re.compile(r"(~|\.(bak|backup|old|orig|save|\d+))+$", re.IGNORECASE)
_SUBMODULE_MODE = "160000"

UNTRACKED = "not tracked by git"
IGNORED = "ignored by git"
ABSENT = "tracked by git, but not checked out"
LEAVING = "linking to outside the corpus"
SECRET = "named like secrets"
OUR_OWN = "holding trufflebench's results or cache"


@dataclass
class Listing:
    paths: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # why, by path; folders end in a slash

    def why_left_out(self, path: str) -> str | None:
        places = (path, *(f"{it}{end}" for it in Path(path).parents for end in ("/", "")))
        return next((self.left_out[it] for it in places if it in self.left_out), None)

    def leave_out(self, entries: Collection[str], why: str) -> None:
        """Each entry is a file, or a folder with all that it holds."""
        files, folders = set(entries), tuple(it for it in entries if it.endswith("/"))
        self.paths = [it for it in self.paths if it not in files and not it.startswith(folders)]
        self.left_out = dict.fromkeys(entries, why) | self.left_out


def list_directory(root: Path, our_own: Collection[Path] = ()) -> Listing:
    """The files that git tracks there, or else all that are not ignored or named like secrets."""
    listing = Listing()
    checkout = next(filter(_is_checkout, (root, *root.parents)), None)
    if checkout:
        _add_tracked(listing, checkout, root.relative_to(checkout), "")
    if not listing.paths and checkout != root:
        listing = Listing()
        _add_plain(listing, root, "", our_own, keep_secrets=False)
        listing.leave_out(_ignored(root, checkout, listing.paths), IGNORED)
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
        else:
            listing.left_out[f"{prefix}{path[skipped:]}/"] = ABSENT
    for path in _ls_files(checkout, folder, "--others", "--directory", "--no-empty-directory"):
        listing.left_out[prefix + path[skipped:]] = UNTRACKED


def _ignored(root: Path, checkout: Path | None, paths: Collection[str]) -> list[str]:
    """The paths that git ignores in `root`. A rule that ignores all of `root` does not count."""
    options = ("--others", "--ignored", "--directory")
    outer_rules = []
    if checkout:
        folder = root.relative_to(checkout)
        found = _ls_files(checkout, folder, *options, "--exclude-standard")
        if all(Path(it).is_relative_to(folder) and Path(it) != folder for it in found):
            return [it.removeprefix(f"{folder}/") for it in found]
        outer_rules = [*_rules_for_any_depth(checkout / it for it in reversed(folder.parents))]
    elif not any(os.path.basename(it) == ".gitignore" for it in paths):
        return []
    with tempfile.TemporaryDirectory() as empty:
        _ask_git(root, "init", "--quiet", "--bare", "--template=", empty)
        Path(empty, "info").mkdir()
        Path(empty, "info/exclude").write_bytes(b"\n".join(outer_rules))
        repository = (f"--git-dir={empty}", "--work-tree=.")
        return _ask_git(root, *repository, "ls-files", "-z", *options, "--exclude-standard")


def _rules_for_any_depth(folders: Iterable[Path]) -> Iterator[bytes]:
    """The ignore rules that match a name in any folder, such as `*.cfg`, other than a bare `*`."""
    for file in filter(os.path.isfile, (folder / ".gitignore" for folder in folders)):
        for rule in file.read_bytes().splitlines():
            name = rule.removeprefix(b"**/").rstrip(b"/ ")
            if b"/" not in name and name.strip(b"*"):
                yield rule


def _ls_files(checkout: Path, folder: Path, *options: str) -> list[str]:
    return _ask_git(checkout, "ls-files", "-z", *options, "--", f":(literal){folder}")


def _ask_git(folder: Path, *arguments: str) -> list[str]:
    fix = "or give the corpus in_place = true"
    question = f"which files of {folder} it tracks or ignores"
    if not shutil.which("git"):
        raise InputError(f"git must say {question}, but is not on PATH. Install it, {fix}.")
    try:
        said = git(folder, *arguments)
    except InputError as error:
        raise InputError(f"git cannot say {question} ({error}). Mend that, {fix}.") from error
    return list(filter(None, (said or "").split("\0")))


def _is_secret(name: str, is_folder: bool) -> bool:
    name = _BACKUP_ENDING.sub("", name)
    if name == "credentials":  # a folder of that name is most often source code
        return not is_folder
    return bool(_SECRET.match(name) or _SSH_KEY.fullmatch(name)) and not _TEMPLATE.search(name)


def _add_plain(
    listing: Listing,
    root: Path,
    prefix: str,
    our_own: Collection[Path] | None,
    *,
    keep_secrets: bool,
) -> None:
    """`our_own` is None for a folder of the cache. Git is then not asked about nested checkouts."""
    with os.scandir(root / prefix) as entries:
        found = [(it.name, it.is_dir(follow_symlinks=False)) for it in entries]
    for name, is_folder in sorted(found):
        path = prefix + name + "/" * is_folder
        if name in VERSION_CONTROL:
            continue
        if not keep_secrets and _is_secret(name, is_folder):
            listing.left_out[path] = SECRET
        elif not is_folder:
            listing.paths.append(path)
        elif our_own is not None and root / path in our_own:
            listing.left_out[path] = OUR_OWN
        elif our_own is not None and _is_working_checkout(root / path):
            _add_tracked(listing, root / path, Path(), path)
        else:
            _add_plain(listing, root, path, our_own, keep_secrets=keep_secrets)
