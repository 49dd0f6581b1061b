"""Histories written by one git process."""

import subprocess

from tests.sources.trees import git


def code(name, lines=40):
    return b"".join(b"let %s_%d = call(%d);\n" % (name.encode(), n, n) for n in range(1, lines + 1))


class History:
    """Its first commit is tagged `base`."""

    def __init__(self, base):
        self.base = base
        self._trees = {"main": {}}
        self._stream = []
        self._tips = {}
        self.commit("base", base)
        self._stream.append(b"reset refs/tags/base\nfrom :1\n")

    def commit(self, subject, changes, branch="main", merge=None):
        """A change is the file's new bytes, a pair for `replace`, a submodule's commit, or None."""
        tree = self._trees.setdefault(branch, dict(self._trees["main"]))
        parent = self._tips.get(branch, self._tips.get("main"))
        self._tips[branch] = mark = len(self._stream) + 1
        text = b"commit refs/heads/%s\nmark :%d\n" % (branch.encode(), mark)
        text += b"committer T <t@example.invalid> %d +0000\n" % mark + _data(subject.encode())
        text += b"from :%d\n" % parent if parent else b""
        text += b"merge :%d\n" % self._tips[merge] if merge else b""
        for path, change in changes.items():
            name = b'"%s"' % b"".join(
                b"\\%03o" % it for it in path.encode(errors="surrogateescape")
            )
            if change is None:
                text += b"D %s\n" % name
            elif isinstance(change, str):
                text += b"M 160000 %s %s\n" % (change.encode(), name)
            else:
                tree[path] = tree[path].replace(*change) if isinstance(change, tuple) else change
                text += b"M 644 inline %s\n" % name + _data(tree[path])
        self._stream.append(text)

    def write(self, root):
        root.mkdir()
        git(root, "init", "--quiet", "--initial-branch=main")
        importing = ["git", "-C", root, "fast-import", "--quiet"]
        subprocess.run(importing, input=b"".join(self._stream), check=True)
        return root


def _data(content):
    return b"data %d\n%s\n" % (len(content), content)
