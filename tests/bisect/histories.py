"""Git histories of any shape, made by one command."""

import subprocess


def import_history(root, parents):
    """Make a bare repository with a tag for each commit, and return their ids by tag."""
    marks = {name: number for number, name in enumerate(parents, start=1)}
    stream = "".join(
        f"commit refs/tags/{name}\nmark :{marks[name]}\n"
        f"committer Test <test@example.invalid> {marks[name]} +0000\ndata <<END\n{name}\nEND\n"
        + "".join(f"{'merge' if n else 'from'} :{marks[it]}\n" for n, it in enumerate(own))
        + f"get-mark :{marks[name]}\n"
        for name, own in parents.items()
    )
    subprocess.run(["git", "init", "--quiet", "--bare", "--template=", root], check=True)
    command = ["git", "-C", root, "fast-import", "--quiet"]
    ids = subprocess.check_output(command, input=stream, text=True).split()
    return dict(zip(parents, ids, strict=True))
