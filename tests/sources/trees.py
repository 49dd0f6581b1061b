"""Making and reading small trees and repositories."""

import os
import subprocess

_NO_USER_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def write_tree(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def read_tree(root):
    files = (path for path in root.rglob("*") if path.is_file())
    return {str(path.relative_to(root)): path.read_bytes() for path in files}


def git(root, *arguments):
    settings = ("user.name=T", "user.email=t@example.invalid", f"core.excludesFile={os.devnull}")
    command = ["git", "-C", root, *(part for it in settings for part in ("-c", it)), *arguments]
    done = subprocess.run(
        command, env=os.environ | _NO_USER_SETTINGS, capture_output=True, check=True
    )
    return os.fsdecode(done.stdout).strip()


def commit(root, files):
    git(write_tree(root, files), "init", "--quiet", "--initial-branch=main")
    git(root, "add", "--all")
    git(root, "commit", "--quiet", "--message=change")
    return git(root, "rev-parse", "HEAD")
