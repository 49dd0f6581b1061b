"""Reading back what the commands wrote, without the code that wrote it."""

import hashlib
import json
from pathlib import Path


def read(path):
    return json.loads(Path(path).read_text())


def labelled(path, root):
    """By task id, each label's path and bytes. Its hash is checked on the way."""

    def one(label):
        content = (Path(root) / label["path"]).read_bytes()
        assert hashlib.sha256(content).hexdigest() == label["sha256"]
        return label["path"], content[label.get("start") : label.get("end")]

    tasks = read(path)["tasks"]
    return {it["id"]: list(map(one, it.get("labels") or it["expected"])) for it in tasks}
