"""A strict, scripted stand-in for the trufflepig CLI. `install_double` documents the script.

Standalone: the installed copy is the only file of ours in its container. The client does all
the work. Daemons only hold a lock and memory, and exit when someone connects to their socket.

Imports are most of a call's cost, so it takes the C modules without their Python wrappers.
"""

import _signal as signal
import _socket
import fcntl
import json
import os
import pwd
import re
import resource
import sys
import time
from _blake2 import blake2s
from pathlib import Path
from urllib.parse import quote_from_bytes, unquote_to_bytes

SCRIPT = globals().get("SCRIPT", {})  # set by the installed copy
GEN = SCRIPT.get("generation", 6)
FAULTS = SCRIPT.get("faults", ())
ENV = os.environ


def since(*generations):
    """The words this build knows, given those added by generation 1, 2 and so on."""
    return " ".join(generations[:GEN]).split()


VALUED = since("root workspace member cache budget limit diagnostics", "", "", "", "format")
SWITCHES = since(
    "help version json no-workspace no-daemon wait sem",
    *("no-sem", "rerank no-rerank", "", "", "no-cache"),
)
VERBS = since(
    "index status ws search more show ctx stop serve workspace-serve semantic-check",
    *("semantic semantic-worker-serve", "", "system system-serve"),
)
INFERENCE_KEYS = since(
    "provider gpu_uuid model_dir runtime_library cuda_preload_library arena_bytes",
    *("", "rerank_model_dir rerank_gpu_uuid", "", "", "idle_unload_seconds"),
)
SHORT_FLAGS = {"-b": "--budget", "-n": "--limit", "-h": "--help", "-V": "--version"}
PATH_BYTES = bytes(set(range(0x21, 0x7F)) - set(b"%:@"))
TOKENIZER = {"tokenizer": "o200k_base"}
SUFFIXES = {
    **dict.fromkeys(["rust", "rs"], (".rs",)),
    **dict.fromkeys(["typescript", "ts", "tsx"], (".ts", ".tsx")),
    **dict.fromkeys(["javascript", "js", "jsx"], (".js", ".jsx")),
    **dict.fromkeys(["csharp", "cs", "c#"], (".cs",)),
    **dict.fromkeys(["php", "phtml"], (".php", ".phtml")),
    **dict.fromkeys(["luau", "lua"], (".luau", ".lua")),
    **dict.fromkeys(["dreammaker", "dm"], (".dm",)),
    **dict.fromkeys(["text", "txt", "md", "markdown", "toml", "json"], (".txt", ".md", ".json")),
}
RECHECKED_FILES = 128
SEMANTIC_FILES = 1000
# About one token each, in o200k_base, erring on the high side. It has no tokenizer to ask.
TOKEN = re.compile(
    rb"[a-f](?=[a-f]*[:@]?[0-9])"  # the letters of a hash make no word
    rb"|[ /_.]?[A-Z]?[a-z]{1,7}|[0-9]{1,3}|[\"{}\[\]:,]{1,3}| +|.",
    re.DOTALL,
)
MALFORMED_HITS = [
    None,
    7,
    {"handle": 1, "member": [], "file": 2, "path": {}, "start_line": "one", "end_line": None},
    {"handle": "nul\0:1", "file": "file:///nowhere", "path": "nowhere"},
]


class ReportedError(Exception):
    """Ends the call with exit 2."""


def require(condition, message):
    if not condition:
        raise ReportedError(message)


def digest(data):
    """As long as SHA-256, but not it."""
    return blake2s(data if isinstance(data, bytes) else os.fsencode(data)).hexdigest()


def spell(path, safe=PATH_BYTES):
    return quote_from_bytes(os.fsencode(path), safe)


def load(path):
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return None


def load_toml(path):
    """Parsed once for each content, where there is a cache to keep the result in."""
    text = path.read_text()
    try:
        kept = cache_home() / "toml" / digest(text)
        table = load(kept)
    except (ReportedError, OSError):
        kept = table = None
    if table is None:
        import contextlib
        import tomllib

        try:
            table = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise ReportedError(error) from error
        if kept:
            with contextlib.suppress(OSError, TypeError):  # TypeError: JSON has no dates
                save(kept, table)
    return table


def save(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{os.getpid()}")
    draft.write_text(json.dumps(value))
    draft.replace(path)


def tally(path):
    """Count one more event in a file, atomically, and return its ordinal."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "ab", buffering=0) as file:
        file.write(b".")
        return file.tell()


def touch_memory(key, seconds=0.3, times=1):
    block = b"x" * (times * SCRIPT.get(key, 0) << 20)
    time.sleep(seconds if block else 0)
    return block


def grow(cache):
    if "growth_mib" in SCRIPT:
        with open(cache / "searches", "ab") as count:
            count.write(b".")
            touch_memory("growth_mib", times=count.tell())


def cache_home():
    require("XDG_CACHE_HOME" in ENV or "HOME" in ENV, "invalid_cache: HOME is not set")
    return Path(ENV.get("XDG_CACHE_HOME") or ENV["HOME"] + "/.cache") / "trufflepig"


def check_keys(table, known):
    unknown = sorted(set(table) - set(known))
    require(not unknown, f"TOML parse error: unknown field {unknown}")


class Daemon:
    def __init__(self, directory, name="daemon"):
        self.directory = directory
        self.lock, self.socket, self.record = (
            directory / f"{name}.{suffix}" for suffix in ("lock", "sock", "json")
        )

    def state(self):
        """What the live process recorded, or None. Only a held lock proves life."""
        try:
            with open(self.lock) as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return load(self.record)
        except FileNotFoundError:
            pass
        return None

    def claim_directory(self):
        require(len(bytes(self.socket)) <= 107, f"path must be shorter than SUN_LEN: {self.socket}")
        self.directory.mkdir(parents=True, exist_ok=True)
        self.directory.chmod(0o700)

    def ensure(self, *arguments, foreign=False):
        """Start the process if it is absent, and say whether that was needed."""
        if self.state():
            return False
        self.claim_directory()
        with open(self.directory / "spawn.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self.state():
                return False
            self.record.unlink(missing_ok=True)
            script = Path(__file__).resolve()
            if foreign:
                source, script = script.read_bytes(), self.directory / "trufflepig"
                script.write_bytes(source + b"# another build\n")
            python = sys.executable or os.readlink("/proc/self/exe")  # empty without a PATH
            null = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in range(3)]
            group = {"setpgroup": 0} if GEN > 1 else {}
            argv = [python, "-IS", script, *arguments]
            pid = os.posix_spawn(python, argv, ENV, file_actions=null, **group)
            while not self.state():
                require(not os.waitpid(pid, os.WNOHANG)[0], f"{arguments[-1]} did not start")
                time.sleep(0.005)
        return True

    def serve(self, busy_seconds=0, **facts):
        self.claim_directory()
        with open(self.lock, "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.socket.unlink(missing_ok=True)
            listener = _socket.socket(_socket.AF_UNIX)
            listener.bind(bytes(self.socket))
            listener.listen()
            until = time.time() + busy_seconds
            life = os.urandom(8).hex()
            save(self.record, {"pid": os.getpid(), "life": life, "busy_until": until, **facts})
            while time.time() < until:
                pass
            listener._accept()
            self.socket.unlink(missing_ok=True)
            os._exit(0)

    def stop(self):
        if not self.state():
            return {"status": "not_running"}
        client = _socket.socket(_socket.AF_UNIX)
        try:
            client.connect(bytes(self.socket))
            client.recv(1)  # returns when the process is gone
        except OSError:
            pass
        return {"status": "stopped"}


def router():
    runtime = ENV.get("XDG_RUNTIME_DIR")
    named = ENV.get("TRUFFLEPIG_SYSTEM_DIR") or (runtime and f"{runtime}/trufflepig/system")
    return Daemon(Path(named or cache_home() / "system"))


def ensure_router():
    if GEN >= 6:
        known = os.getuid() in {entry.pw_uid for entry in pwd.getpwall()}
        require(known, f"system_unavailable: no passwd entry for uid {os.getuid()}")
    if spool := ENV.get("TRUFFLEPIG_SPOOL_DIR"):
        os.makedirs(spool, exist_ok=True)
        os.chmod(spool, 0o700)
    router().ensure("system-serve")
    return {"status": "ok"}


def worker():
    return Daemon(cache_home() / "inference-worker", "worker")


def inference_config():
    default = ENV.get("HOME", "/nonexistent") + "/.config/trufflepig/inference.toml"
    path = Path(ENV.get("TRUFFLEPIG_INFERENCE_CONFIG", default))
    require(path.is_absolute(), "invalid_config: TRUFFLEPIG_INFERENCE_CONFIG must be absolute")
    config = load_toml(path) if path.exists() else {}
    check_keys(config, INFERENCE_KEYS)
    provider, uuid = config.get("provider", "cpu"), config.get("gpu_uuid")
    require(provider in ("cpu", "cuda"), f"TOML parse error: unknown variant {provider}")
    whole = re.fullmatch(r"GPU-(?i:[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})", str(uuid))
    require(provider == "cpu" or whole, "invalid_config: cuda needs a full gpu_uuid")
    paths = {
        key: config.get(key) or ENV.get(variable)
        for key, variable in (
            ("model_dir", "TRUFFLEPIG_MODEL_DIR"),
            ("rerank_model_dir", "TRUFFLEPIG_RERANK_MODEL_DIR"),
            ("runtime_library", "ORT_DYLIB_PATH"),
        )
    }
    apart = provider == "cuda" and paths["rerank_model_dir"]
    require(apart or "rerank_gpu_uuid" not in config, "invalid_config: rerank_gpu_uuid needs cuda")
    second = config.get("rerank_gpu_uuid", uuid)
    return {"provider": provider, "gpu_uuid": uuid, "rerank_gpu_uuid": second, **paths}


def load_error(folder, runtime):
    if not os.path.isfile(runtime or ""):
        return "semantic_unavailable: cannot load ONNX Runtime shared library"
    if not os.path.isdir(folder or ""):
        return "semantic_unavailable: cannot read the model's files"
    return None


def semantic_check(words):
    """It reads no inference file. The oldest builds pass over a provider."""
    require(words, "usage: semantic-check MODEL_DIRECTORY")
    error = load_error(words[0], ENV.get("ORT_DYLIB_PATH"))
    require(not error, error)
    if GEN == 1 or len(words) == 1:
        return {"status": "passed", "provider": "CPU"}
    usage = "usage: semantic-check MODEL_DIRECTORY cuda DEVICE_ORDINAL"
    require(len(words) == 3 and words[1] == "cuda" and words[2].isdecimal(), usage)
    cards = re.findall(r"(?:^|,)(?:GPU-|\d)", ENV.get("CUDA_VISIBLE_DEVICES", ""))
    require(int(words[2]) < len(cards), "semantic_unavailable: no CUDA-capable device is detected")
    parity = "semantic_unavailable: CPU/CUDA cached-bypass parity failed: cpu_cuda_min=0.71"
    require("wrong_cuda_vectors" not in FAULTS, parity)
    seen = {"visible": ENV.get("CUDA_VISIBLE_DEVICES")}  # not the real one's: for tests to read
    return {"status": "passed", "provider": "CUDA", "device_ordinal": int(words[2]), **seen}


def ensure_worker():
    inference_config()
    if (worker().directory / "died").exists():
        return False
    return worker().ensure(*["--no-daemon"] * (GEN < 6), "semantic-worker-serve")


def worker_status():
    config, state = inference_config(), worker().state()
    seen = state["config"] if state else config
    match = bool(state) and seen == config
    error, rerank_error = (
        state and load_error(seen[key], seen["runtime_library"])
        for key in ("model_dir", "rerank_model_dir")
    )
    # Before generation 6 the embedder loads on first use.
    loaded = bool(state) and not error and (GEN >= 6 or used_mark(state).exists())
    second = seen["rerank_gpu_uuid"]
    device = {key: seen[key] for key in ("provider", "gpu_uuid")}
    status = {"state": "Ready" if loaded else "Loading" if state else "NotRunning", **device}
    status |= {"loaded": loaded, "pending": 0, "handshake_match": match, "error": error}
    status |= {"config_fingerprint": digest(repr(device)), "model_fingerprint": digest("model")}
    if GEN >= 3:
        status |= {"rerank_loaded": bool(state) and not rerank_error, "rerank_gpu_uuid": second}
        status |= {"rerank_error": seen["rerank_model_dir"] and rerank_error, "rerank_pending": 0}
    return status


def used_mark(state):
    return worker().directory / f"used-{state['life']}"


def worker_trouble(lane):
    """Why the worker cannot take this request, or None."""
    try:
        require(not ensure_worker(), f"{lane}_loading")
        if lane == "semantic" and (state := worker().state()):
            used_mark(state).touch()
        status, prefix = worker_status(), "rerank_" * (lane == "rerank")
        error = status[f"{prefix}error"] or "not running"
        require(status[f"{prefix}loaded"], f"{lane}_worker: {error}")
        require(status["handshake_match"], "handshake_mismatch")
    except (ReportedError, OSError) as error:
        return str(error)[:120]
    return None


def read_workspace(path):
    config = load_toml(path)
    check_keys(config, since("workspace members", "semantic", "", "output"))
    header, members = config.get("workspace", {}), config.get("members", {})
    check_keys(header, ["name", "members"])
    check_keys(config.get("semantic", {}), since("", "enabled", "rerank"))
    check_keys(config.get("output", {}), ["budget"])
    require(1 <= len(members) <= 32, "invalid_workspace: expected 1 to 32 members")
    listed = sorted(header.get("members", members))
    require(listed == sorted(members), "invalid_workspace: list every member exactly once")
    for name in (header.get("name", ""), *members):
        require(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name), f"invalid_workspace: name {name!r}")
    roots = {}
    for name, member in members.items():
        require(list(member) == ["path"], f"TOML parse error: unknown field in {list(member)}")
        root = (path.parent / os.path.expanduser(member["path"])).resolve()
        require(not overlaps(root, roots.values()), "invalid_workspace: member roots overlap")
        roots[name] = root
    return config, roots


def overlaps(path, others):
    return any(path.is_relative_to(other) or other.is_relative_to(path) for other in others)


def count_files(root, indexed=None):
    """`indexed` gains the paths of those that have regions."""
    sizes, total = [], 0
    for directory, folders, names in os.walk(root):
        folders[:] = set(folders) - {".git", "target", "node_modules", ".trufflepig"}
        for path in (Path(directory, name) for name in names):
            if path.is_file() and not path.is_symlink():
                total += 1
                data = path.read_bytes() if os.access(path, os.R_OK) else b"\0"
                sizes += [len(data)] if indexable(data) else []
                if indexed is not None and indexable(data):
                    indexed.append(os.path.relpath(path, root))
    coverage = {"total_files": total, "indexed_files": len(sizes), "indexed_bytes": sum(sizes)}
    zeros = ["parse_failures", "semantic_files", "walk_failures", "truncated_files"]
    return coverage | {"excluded_files": total - len(sizes)} | dict.fromkeys(zeros, 0)


def indexable(data):
    return len(data) <= 2 << 20 and b"\0" not in data


def rows_of(data):
    for number, line in enumerate(re.finditer(rb"[^\n]*\n|[^\n]+", data), 1):
        try:
            text, encoding = line[0].decode(), "utf8"
        except UnicodeDecodeError:
            escaped = re.sub(rb"[^ -\[\]-~]", lambda byte: b"\\x%02x" % byte[0][0], line[0])
            text, encoding = escaped.decode(), "byte-escaped"
        span = {"start": line.start(), "end": line.end()}
        yield {"line": number, **span, "text": text, "encoding": encoding}


def footer_lines(verb, reply, hint=""):
    """Generation 5 prints the bare cursor."""
    following = f"{verb} {reply['next']}{hint}" if GEN >= 6 else reply["next"]
    return [f"next: {following}"] * bool(reply["next"]) + ["truncated: true"] * reply["truncated"]


def coverage_line(page):
    """It hides reasons and counts, a skipped rerank, and lanes that were never configured."""
    parts, statuses, rerank_failed = [], ["ready"], False
    for row in page["coverage"]:
        words, issues = row["state"], row.get("issues", {})
        if words == "searched":
            kinds = f": {', '.join(row['unsearched_kinds'])}" if "unsearched_kinds" in row else ""
            count = f" ({row['unsearched']} unsearched{kinds})" if row.get("unsearched") else ""
            words = f"partial{count}" if row["partial"] else "complete"
        elif GEN >= 6:
            words = words.replace("_", " ") + (f" ({row['reason']})" if "reason" in row else "")
        if "index_progress" in row:
            words += "; index scanning (retained preparation: 0 files; reused 0 extracts)"
        parts.append(f"{row['member']} {words}" + " truncated" * row.get("truncated", False))
        shown = {
            lane: issues.get(f"{lane}_status")
            for lane in ("semantic", "rerank")
            if not re.search("model_dir|not configured", issues.get(f"{lane}_reason", ""))
        }
        statuses.append(shown.get("semantic") or "ready")
        rerank_failed |= shown.get("rerank") == "unavailable"
    worst = max(statuses, key=lambda it: {"ready": 0, "pending": 1, "partial": 2}.get(it, 3))
    parts += [f"semantic {worst}"] * (worst != "ready") + ["rerank unavailable"] * rerank_failed
    return "coverage: " + "; ".join(parts + [f"scope {page['scope']}"] * bool(page["scope"]))


def page_in_lines(page, roots, hint):
    lines = []
    for hit in page["hits"]:
        if not isinstance(hit, dict) or "start_line" not in hit or not hit["end_line"]:
            lines.append(json.dumps(hit))
            continue
        root = "file://" + spell(roots[hit["member"]])
        place = f"{hit['member']}/{hit['file'].removeprefix(root + '/')}"
        marks = "\tdiffers" * hit.get("differs", False)
        lines.append(f"{hit['handle']}\t{place}:{hit['start_line']}-{hit['end_line']}{marks}")
        lines += ["  {line}: {text}".format(**hit["snippet"])] if "snippet" in hit else []
    return "\n".join([*lines, coverage_line(page), *footer_lines("more", page, hint), ""]).encode()


def show_in_lines(reply):
    rows = reply["lines"]
    extent = f"lines {rows[0]['line']}-{rows[-1]['line']}" if rows else "(empty)"
    if GEN == 5:
        extent = "{revision} {start}-{end}".format(**reply)
    lines = [f"{reply['path']} ({reply['member']}) {extent}"]
    for row in rows:
        ending = "\n" if row["encoding"] == "utf8" else "\\x0a"
        lines.append(f"{row['line']}\t{row['text'].removesuffix(ending)}")
    verified = "current file" if "source" in reply else json.dumps(reply["verified"])
    lines += [*footer_lines("show", reply), f"verified: {verified}"]
    lines += [f"freshness: {reply['freshness']}"] if "freshness" in reply else []
    lines += ["encoding: byte-escaped"] * any(row["encoding"] != "utf8" for row in rows)
    return "\n".join([*lines, ""]).encode()


def rendered(reply):
    if isinstance(reply, bytes):
        return reply
    return json.dumps(reply, separators=(",", ":"), ensure_ascii=False).encode() + b"\n"


def fits(reply, budget):
    text = rendered(reply)
    # The count is an estimate, and the real program never passes its budget.
    return len(text) <= budget or len(TOKEN.findall(text)) <= 0.96 * budget


def longest(reply_with, most, budget):
    """Trailing hits, rows or edges are dropped until it fits. One at least must stay."""
    fitting, limit = min(most, 1), most
    require(fits(reply_with(fitting), budget), "budget_too_small: raise --budget")
    while fitting < limit:
        middle = (fitting + limit + 1) // 2
        fitting, limit = (
            (middle, limit) if fits(reply_with(middle), budget) else (fitting, middle - 1)
        )
    return reply_with(fitting)


def take_one_of_two(directory, name, *, wait=False):
    """The place is held until this process ends."""
    directory.mkdir(parents=True, exist_ok=True)
    while True:
        for number in (1, 2):
            place = os.open(directory / f"{name}-{number}", os.O_CREAT | os.O_RDWR)
            try:
                fcntl.flock(place, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return place
            except BlockingIOError:
                os.close(place)
        if not wait:
            return None
        time.sleep(0.002)


class Query:
    """What is left once the selectors are out: filters, and text."""

    def __init__(self, written):
        self.filters, kept = {"file": [], "-file": [], "lang": [], "kind": []}, []
        for chunk in re.findall(r"\S*\s|\S+", written):
            key, colon, value = chunk.rstrip().partition(":")
            if colon and key in self.filters and (key != "-file" or GEN >= 5):
                known = key != "lang" or GEN < 5 or value.lower() in SUFFIXES
                require(known, f"unknown_language: {value}")
                self.filters[key] += [value] if value else []
            else:
                kept.append(chunk)
        self.text = "".join(kept).strip()
        require(self.text not in ("sym:", "re:"), "invalid_query: empty prefixed query")
        self.takes_lanes = bool(self.text) and not self.text.startswith(("sym:", "re:", "refs:"))
        self.is_literal = GEN >= 5 and bool(re.fullmatch(r'"[^"]*"', self.text))

    def admits(self, path):
        wanted, unwanted, languages, kinds = self.filters.values()
        return (
            (not wanted or any(f"/{value}" in f"/{path}" for value in wanted))
            and not any(f"/{value}" in f"/{path}" for value in unwanted)
            and all(path.endswith(SUFFIXES.get(it.lower(), ())) for it in languages[-1:])
            and kinds[-1:] in ([], ["function"])
        )


def finish(output, code=0):
    sys.stdout.buffer.write(rendered(output))
    sys.stdout.flush()
    os._exit(code)  # without the interpreter's tidying up


def hang():
    while True:
        signal.pause()


def work_for(seconds):
    deadline = SCRIPT.get("deadline_seconds", 20) if GEN >= 5 else seconds
    time.sleep(min(seconds, deadline))
    require(seconds <= deadline, "daemon: timed_out: the query passed its deadline")


def deliver(reply, fault):
    """Commit the faults that `search` and `show` share."""
    text = rendered(reply)
    if fault in ("hang", "wedge_daemon", "crash"):
        os.write(1, text[: len(text) // 2])
        if fault == "crash":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.kill(os.getpid(), signal.SIGSEGV)
        hang()
    while fault == "flood":
        os.write(1, b"x" * 65536)
    if fault == "noisy_stderr":
        print("warning: the history worker is unavailable", file=sys.stderr)
    require(fault != "error", "daemon: scripted failure")
    finish(b'{"hits":"\xff\xfe"}\n' if fault == "non_utf8" else reply)


class Call:
    """One command against a workspace, or a single root as a workspace of one."""

    def __init__(self, flags, verb, words):
        self.flags, self.words = flags, words
        self.root = Path(flags.get("root", ".")).resolve()
        require(self.root.is_dir(), f"invalid_root: {self.root}")
        self.base = Path(flags.get("cache") or cache_home() / digest(self.root)[:24]).resolve()
        self.config, self.roots, self.cache = {}, {self.root.name: self.root}, self.base
        self.name = self.file = None
        if "workspace" in flags:
            self.file = Path(flags["workspace"]).resolve()
            self.config, self.roots = read_workspace(self.file)
            self.name = self.config["workspace"]["name"]
            self.cache = self.base / "workspace" / digest(self.file)[:24]
            exact = "root" not in flags or self.root in self.roots.values()
            require(exact, "invalid_root: an explicit root must be a member's root")
            require(not overlaps(self.base, self.roots.values()), "invalid_cache: inside a member")
        homes = [name for name, root in self.roots.items() if self.root.is_relative_to(root)]
        self.home, self.member = next(iter(homes), None), flags.get("member")
        require(not self.member or self.name, "workspace_required: --member needs a workspace")
        require(self.member in (None, *self.roots), "invalid_member: member is not configured")
        self.daemon = Daemon(self.cache)
        self.direct = "no-daemon" in flags
        self.in_lines = flags.get("format") == "lines"
        require(self.name or not self.in_lines, "the double prints lines only in a workspace")
        self.budget = int(flags.get("budget", 1500 if verb == "show" and GEN >= 5 else 600))

    def stored(self, member, name):
        folder = f"members/{digest(self.roots[member])[:24]}" if self.name else ""
        return self.base / folder / f"{name}.json"

    def published(self, member):
        index = load(self.stored(member, "index"))
        same = not index or index.pop("root") == str(self.roots[member])
        require(same, "invalid_cache: the index belongs to another root")
        return index

    def owner(self, member):
        keys = {"workspace": self.name, "member": member, "repository": spell(self.roots[member])}
        return keys if self.name else {}

    def target(self):
        member = self.member or self.home
        require(member, "member_required: select --member")
        require(self.roots[member].is_dir(), "member_unavailable: its root is missing")
        return member

    def hang_if_wedged(self):
        state = self.daemon.state()
        if state and load(self.cache / "wedged.json") == state["life"]:
            hang()

    def reach_daemon(self):
        if self.direct:
            return
        if GEN >= 4:
            ensure_router()
        root = ["--root", self.root] if self.home else []
        mode = ["--workspace", self.file, "workspace-serve"] if self.name else ["serve"]
        self.daemon.ensure(*root, "--cache", self.base, *mode, foreign="foreign_daemon" in FAULTS)
        self.hang_if_wedged()
        if "rescan_blocks" in FAULTS:
            time.sleep(max(0, self.daemon.state()["busy_until"] - time.time()))

    def deliver(self, reply, fault):
        if fault == "wedge_daemon" and (state := self.daemon.state()):
            save(self.cache / "wedged.json", state["life"])
        deliver(reply, fault)

    def serve(self):
        require(not self.direct, "invalid_options: --no-daemon cannot start a server")
        self.ballast = touch_memory("daemon_mib", seconds=0)
        if self.name and SCRIPT.get("member_daemons"):
            for member, root in self.roots.items():
                folder = self.stored(member, "index").parent
                Daemon(folder).ensure(
                    "--root",
                    root,
                    "--cache",
                    folder,
                    "serve",
                    foreign="foreign_member_daemon" in FAULTS,
                )
        self.daemon.serve(SCRIPT.get("rescan_seconds", 0))

    def stop(self):
        self.hang_if_wedged()
        return self.daemon.stop()

    def scan(self, member):
        require("index_error" not in FAULTS, "index_failed: database or disk is full")
        old = self.published(member) or {"generation": 0, "coverage": None}
        paths = []
        coverage = count_files(self.roots[member], paths)
        save(self.stored(member, "files"), sorted(paths))
        if coverage != old["coverage"]:
            index = {"generation": old["generation"] + 1, "coverage": coverage}
            save(self.stored(member, "index"), index | {"root": str(self.roots[member])})

    def index_state(self, member):
        empty = {"generation": 0, "coverage": count_files(os.devnull)}
        index = self.published(member) or empty | ({"state": "warming"} if GEN >= 6 else {})
        return index | self.owner(member)

    def index(self):
        touch_memory("index_spike_mib")
        self.scan(self.target())
        return self.index_state(self.target())

    def status(self):
        self.reach_daemon()
        return self.index_state(self.target()) | {"semantic_feature": True} | TOKENIZER

    def ws(self):
        require(self.name and self.words == ["status"], "usage: ws status, in a workspace")
        rows = [
            {"member": name, "root": spell(root), "available": root.is_dir()}
            | (self.published(name) or {})
            for name, root in self.roots.items()
        ]
        header = {"workspace": self.name, "config": spell(self.file), "home": self.home}
        return header | {"members": rows}

    def preparation(self, member):
        """A file stands for a region. Vectors are on disk, and outlast the daemons."""
        index = self.index_state(member)
        generation, total = index["generation"], index["coverage"]["indexed_files"]
        kept = load(self.stored(member, "preparation")) or {}
        cached = min(kept.get("cached", 0), total)
        counts = {"cursor": cached, "total": total, "cached": cached, "failures": 0}
        outcome = {"state": kept.get("state", "idle"), "error": kept.get("error")}
        return {"generation": generation, **counts, "missing": total - cached} | outcome

    def prepare(self, member):
        """What a wait is told, which need not be what `semantic status` says."""
        require(self.published(member), "index_warming: preparation needs a published index")
        before = self.preparation(member)
        total, cached = before["total"], before["cached"]
        asked, script = tally(self.stored(member, "asked")), SCRIPT.get("preparations", ())
        ending, gain = script[asked - 1] if asked <= len(script) else ("completed", total)
        if cached < total and not self.direct and worker_trouble("semantic"):
            ending, gain = "preparation_worker_timeout: retry window exhausted", 0
        cached = min(total, cached + gain)
        asks_again = ending in ("preparation_wait_deadline", "preparation_daemon_stopped")
        kept = {"cached": cached, "state": "failed", "error": ending}
        if asks_again or ending == "hang":
            kept |= {"state": "running", "error": None}
        elif ending == "completed":
            kept |= {"state": ending, "error": None}
        save(self.stored(member, "preparation"), kept)
        if ending == "hang":
            hang()
        told = self.preparation(member)
        if ending == "preparation_daemon_stopped":
            Daemon(self.stored(member, "index").parent).stop()
        if asks_again:
            zeros = dict.fromkeys(("cursor", "total", "cached", "missing", "failures"), 0)
            return told | zeros | {"state": "failed", "error": ending}
        # A sweep that broke off has counted only as far as it came.
        return told | {"missing": 0} if told["state"] == "failed" else told

    def semantic(self):
        require(self.words in (["status"], ["prepare"]), "usage: semantic prepare|status|worker")
        command = self.words[0]
        scheduled, wait = command == "prepare" and not self.direct, "wait" in self.flags
        if scheduled:
            self.reach_daemon()
            ensure_worker()
        elif command == "prepare":
            require(not worker().state(), "semantic_busy: the worker holds the model")
            uuid = inference_config()["gpu_uuid"]
            require(uuid in (None, ENV.get("CUDA_VISIBLE_DEVICES")), "invalid CUDA_VISIBLE_DEVICES")
        action = self.prepare if command == "prepare" else self.preparation
        rows, waited = {}, {}
        for member in [self.member] if self.member else self.roots:
            rows[member] = status = action(member)
            if scheduled:
                captured = {"captured_generation": status["generation"]}
                waited[member] = captured | {"state": status["state"], "status": status}
                rows[member] = captured | {"status": "scheduled", "coalesced": False}
                rows[member] |= {"worker": worker_status(), "wait": wait and not self.name}
        if not self.name:
            return (waited if scheduled and wait else rows)[self.home]
        members = [row | {"member": name} for name, row in rows.items()]
        reply = {"workspace": self.name, "command": command, "members": members}
        if scheduled and wait:
            reply["waited"] = [{"member": name, "status": row} for name, row in waited.items()]
        return reply

    def wants(self, flag, config_key):
        if flag not in SWITCHES:
            return False
        default = SCRIPT.get("lanes_on_by_default") or self.config.get("semantic", {}).get(
            config_key
        )
        return flag in self.flags or (default and f"no-{flag}" not in self.flags)

    def embedding_trouble(self, text):
        vector = self.cache / "vectors" / digest(text)
        if "lexical_fallback" in FAULTS:
            return "semantic_unavailable: cannot load the runtime library"
        if "unconfigured_embedder" in FAULTS:
            return "semantic_unavailable: set model_dir in inference.toml"
        if vector.exists():
            return None
        if trouble := "semantic_pending" if self.direct else worker_trouble("semantic"):
            return trouble
        requests = tally(worker().directory / f"requests-{worker().state()['life']}")
        if requests <= SCRIPT.get("cold_searches", 0):
            return "semantic_loading"
        if (tokens := len(TOKEN.findall(text.encode())) + 2) > 4096:
            too_long = f"input at batch index 0 exceeds 4096 model tokens (got {tokens})"
            return f"semantic_worker: semantic_unavailable: {too_long}"
        save(vector, text)
        return None

    def rerank_trouble(self, text):
        if self.direct:
            return "rerank_unavailable"
        if (size := len(text.encode())) > 4096:
            return f"rerank_admission: query of {size} bytes exceeds the limit of 4096"
        return worker_trouble("rerank")

    def is_admitted(self, chosen):
        """Two at a time in each root, waiting ones included, and two at work in a workspace."""
        places = self.cache / "places"
        taken = [take_one_of_two(places, name) for name in sorted(chosen or self.roots)]
        if None in taken:
            for place in filter(None, taken):
                os.close(place)
            return False
        return take_one_of_two(places, "+workspace", wait=True) is not None

    def lanes(self, query, chosen):
        """The lane fields that every searched member shares."""
        semantic, rerank = self.wants("sem", "enabled"), self.wants("rerank", "rerank")
        if GEN == 1 or not (query.takes_lanes and (semantic or rerank)):
            return {}
        if GEN >= 6 and not self.direct and not self.is_admitted(chosen):
            skipped = dict.fromkeys(("semantic_status", "rerank_status"), "skipped")
            return skipped | {"semantic_reason": "root_limit"}
        troubles = {}
        if semantic:
            troubles["semantic"] = self.embedding_trouble(query.text)
        if query.is_literal and not troubles.get("semantic"):
            troubles.pop("semantic", None)
        if rerank:
            troubles["rerank"] = self.rerank_trouble(query.text)
        fields = {}
        for lane, reason in troubles.items():
            fields[f"{lane}_status"] = "unavailable" if reason else "ready"
            fields |= {f"{lane}_reason": reason} if reason else {}
        return fields

    def semantic_lane(self, member, query):
        """Its fields, and the files that it offers: the nearest, however far they are."""
        paths = [path for path in load(self.stored(member, "files")) if query.admits(path)]
        embedded = max(0, len(paths) - self.preparation(member)["missing"])
        pending = len(paths) - embedded
        fields = {"semantic_status": "partial" if pending else "ready", "semantic_failures": 0}
        fields |= {"semantic_regions": embedded, "semantic_total_regions": len(paths)}
        fields |= {"semantic_pending": pending, "semantic_scope": "query_filters"}
        return fields, paths[: min(embedded, SEMANTIC_FILES)]

    def source(self, entry):
        if entry["path"].startswith(("/", "../")):
            return b"outside the corpus\n"  # an escaping hit never opens its target
        path = self.roots[entry["member"]] / entry["path"]
        require(path.is_file(), f"source_unavailable: {spell(path)}")
        return path.read_bytes()

    def locate(self, member, path, first, last):
        entry = {"member": member, "path": path, "start_line": int(first), "end_line": int(last)}
        data = self.source(entry)
        rows = list(rows_of(data))[int(first) - 1 : int(last)]
        rows = rows or [{"start": 0, "end": 0, "text": ""}]
        entry |= {"start": rows[0]["start"], "end": rows[-1]["end"], "revision": digest(data)}
        return entry | {"snippet": {"line": int(first), "text": rows[0]["text"].strip()[:80]}}

    def search_member(self, member, query, lanes, fault):
        """One member's coverage row and ranked entries."""
        if not self.roots[member].is_dir():
            return {"member": member, "state": "unavailable", "reason": "root is missing"}, []
        if self.direct:
            self.scan(member)
        index = self.published(member)
        if not index or fault == "warming":
            progress = {"phase": "extract", "completed_files": 0, "reused_files": 0}
            newer = {"index_progress": progress | {"maintenance_required": False}}
            return {"member": member, "state": "warming"} | (newer if GEN >= 6 else {}), []
        if fault == "other_member_timed_out" and member != self.home:
            return {"member": member, "state": "timed_out"}, []
        entries = self.lexical_lane(member, query)
        issues = {"excluded_files": index["coverage"]["excluded_files"]} | lanes
        if lanes.get("semantic_status") == "ready":
            fields, nearest = self.semantic_lane(member, query)
            issues |= fields | ({"semantic_status": "complete"} if "new_wording" in FAULTS else {})
            found = {entry["path"] for entry in entries}
            entries += [{"member": member, "path": it} for it in nearest if it not in found]
        for rank, entry in enumerate(entries, 1):
            entry["rank"] = rank
        row = {"member": member, "state": "searched", "generation": index["generation"]}
        partial = GEN < 5 and issues["excluded_files"] > 0
        row |= {"retained": len(entries), "truncated": False, "partial": partial}
        if GEN >= 6:
            self.recheck(query, entries, row, issues)
        if self.name:
            dropped = ("semantic_regions", "semantic_total_regions", "semantic_scope")
            is_brief = GEN >= 4 and issues.get("semantic_status") == "ready"
            issues = {k: v for k, v in issues.items() if v and not (is_brief and k in dropped)}
        return row | {"issues": issues}, entries

    def lexical_lane(self, member, query):
        """The scripted hits. Filters alone list the files that they admit."""
        if not query.text:
            paths = filter(query.admits, load(self.stored(member, "files")))
            return [{"member": member, "path": path} for path in paths]
        entries = []
        if member.startswith("rehearsal") and "finds_nothing" not in FAULTS:
            return self.grep(member, query)
        for hit in SCRIPT.get("hits", {}).get(query.text, ()):
            name, path, first, last = re.fullmatch(r"(?s)([^/]+)/(.+):(\d+)-(\d+)", hit).groups()
            is_new = GEN == 1 or all(seen["path"] != path for seen in entries)
            if name == member and is_new and query.admits(path):
                entries.append(self.locate(name, path, first, last))
        return entries

    def grep(self, member, query):
        """Each file that holds the text, whole."""
        entries = []
        for path in load(self.stored(member, "files")):
            data = (self.roots[member] / path).read_bytes()
            if query.text.encode() in data:
                entries.append(self.locate(member, path, 1, data.count(b"\n")))
        return entries

    def recheck(self, query, entries, row, issues):
        """The first candidates are compared with the disk. The rest stay, unchecked."""
        is_checked = query.text and not query.text.startswith("re:")
        unchecked = entries[RECHECKED_FILES:] if is_checked else []
        row["unsearched"] = len(unchecked)
        if not unchecked:
            return
        for entry in unchecked:
            entry["differs"] = True
        row |= {"truncated": True, "partial": True, "unsearched_kinds": ["current_source_recheck"]}
        count = len(unchecked)
        issues["current_source_recheck"] = {"status": "incomplete", "unsearched_paths": count}
        if issues.get("semantic_status") in ("ready", "partial"):
            issues["semantic_status"] = "partial"
            issues["current_source_semantic"] = {"status": "unverified", "files": count}

    def split_query(self):
        """The query, and the members that --member or a selector names (None if neither does)."""
        text, selection = " ".join(self.words), self.member and f"in:{self.member}"
        if not self.name:
            return text.strip(), None
        selector = re.compile(r"(?<!\S)(in:\S*|ws:home|ws:all)(?:\s|$)")
        for word in selector.findall(text):
            require(selection in (None, word), "invalid_scope: conflicting workspace selectors")
            selection = word
        named = {None: None, "ws:all": list(self.roots), "ws:home": [self.home]}
        chosen = named[selection] if selection in named else [selection[3:]]
        require(set(chosen or ()) <= set(self.roots), "invalid_member: member is not configured")
        return selector.sub("", text).strip(), chosen

    def search_fault(self, query):
        fault = SCRIPT.get("search_faults", {}).get(query, "")
        if fault == "warming_once":
            fault = "warming" if tally(self.cache / "faults" / digest(query)) == 1 else ""
        broken = self.cache / "faults" / "broken"
        if fault == "breaks_for_good":
            tally(broken)
        require(not broken.exists(), "database disk image is malformed")
        return "warming" if "always_warming" in FAULTS else fault

    def search(self):
        written, chosen = self.split_query()
        require(written, "invalid_query: empty query")
        self.reach_daemon()
        query, fault = Query(written), self.search_fault(written)
        lanes = self.lanes(query, chosen)
        touch_memory("call_spike_mib")
        grow(self.cache)
        delay = 0 if lanes.get("semantic_reason") == "root_limit" else SCRIPT.get("search_seconds")
        work_for((delay.get(written) if isinstance(delay, dict) else delay) or 0)
        require("every_search_fails" not in FAULTS, "daemon: cannot bind its socket")
        if fault == "daemon_dies":
            self.daemon.stop()
        scope, found = None, []
        for member in sorted(chosen or self.roots, key=lambda name: name != self.home):
            found.append(self.search_member(member, query, lanes, fault))
            if GEN >= 5 and not chosen and member == self.home:
                if found[0][1] or found[0][0]["state"] == "warming":
                    scope = "home"
                    break
                scope = "all (no home hits)"
        rows = [row for row, _ in found]
        entries = sorted((e for _, hits in found for e in hits), key=lambda e: e["rank"])
        for row, own in found:  # the newest builds rerank once, after merging the members
            if "rerank_status" in row.get("issues", ()) and not (entries if GEN >= 6 else own):
                row["issues"]["rerank_status"] = "skipped"
                row["issues"].pop("rerank_reason", None)
        excused = self.name and (scope == "home" or fault == "warming")
        code = "workspace_unavailable" if self.name else "index_warming"
        require(excused or any("issues" in row for row in rows), f"{code}: no member answered")
        if query.text in SCRIPT.get("hits", ()) and "worker_dies" in FAULTS and worker().state():
            save(worker().directory / "died", True)
            worker().stop()
        if fault == "escaping_paths":
            outside = ("../outside.txt", "/etc/passwd")
            entries[:0] = [self.locate(rows[0]["member"], path, 1, 1) for path in outside]
        if fault == "malformed_hits":
            entries[:0] = [{"raw": hit} for hit in MALFORMED_HITS]
        self.deliver(self.page(self.save_set(entries, self.page_header(rows, scope)), 0), fault)

    def page_header(self, rows, scope):
        header = {"workspace": self.name, "home": self.home, "coverage": rows}
        if not self.name:
            header = self.published(self.home)
            header["coverage"] |= rows[0]["issues"]
        elif GEN == 1:
            header["members"] = {name: spell(root) for name, root in self.roots.items()}
        elif GEN >= 5:
            header["scope"] = scope
        header["truncated"] = any(row.get("truncated") for row in rows)
        busy = (self.daemon.state() or {}).get("busy_until", 0) > time.time()
        return header | ({"rescanning": True} if busy else {})

    def save_set(self, entries, header):
        name = f"{time.time_ns():016x}{os.urandom(8).hex()}"  # sorts by age
        save(self.cache / "sets" / name, {"entries": entries, "header": header})
        for old in sorted((self.cache / "sets").glob("[!.]*"))[:-50]:
            old.unlink(missing_ok=True)
        return name

    def load_set(self, name):
        stored = load(self.cache / "sets" / name)
        require(stored and time.time_ns() - int(name[:16], 16) < 600e9, "expired_result: " + name)
        return stored

    def hit(self, entry, handle, verbose=GEN == 1):
        if "raw" in entry:
            return entry["raw"]
        entry = self.located(entry)
        hit = {"handle": handle} | {key: entry[key] for key in ("start_line", "end_line")}
        hit |= {"member": entry["member"]} if self.name else {}
        if verbose:
            hit |= {key: entry[key] for key in ("revision", "start", "end")}
            hit |= {"entry": "live_source", "path": spell(entry["path"]), "name": "scripted"}
            hit |= {"member_rank": entry.get("rank", 1)} if self.name else {}
            return hit | {"kind": "function", "provenance": "lexical"}
        path = self.roots[entry["member"]] / entry["path"]
        hit["file"] = "file://" + spell(path, PATH_BYTES.translate(None, b"?#"))
        hit |= {"differs": True} if entry.get("differs") else {}
        return hit | ({"snippet": entry["snippet"]} if GEN >= 5 else {})

    def located(self, entry):
        """A semantic candidate is read only if a page or a `show` comes to it."""
        is_unread = "revision" not in entry
        return entry | self.locate(entry["member"], entry["path"], 1, 1) if is_unread else entry

    def page(self, name, offset):
        stored = self.load_set(name)
        end = offset + min(int(self.flags.get("limit", 20)), SCRIPT.get("page_hits", 10))
        numbered = list(enumerate(stored["entries"], 1))
        hits = [self.hit(entry, f"{name}:{number}") for number, entry in numbered[offset:end]]

        def page_with(count):
            following = f"{name}@{offset + count}" if offset + count < len(numbered) else None
            page = stored["header"] | TOKENIZER | {"next": following, "hits": hits[:count]}
            is_full = count >= int(self.flags.get("limit", 20))
            hint = " (-n N raises the page size)" if is_full else " (-b N raises the token budget)"
            return page_in_lines(page, self.roots, hint * (offset == 0)) if self.in_lines else page

        if not fits(page_with(min(len(hits), 8)), self.budget):  # snippets go before hits do
            for hit in hits:
                isinstance(hit, dict) and hit.pop("snippet", None)
        return longest(page_with, len(hits), self.budget)

    def more(self):
        cursor = re.fullmatch(r"([0-9a-f]{32})@(\d+)", " ".join(self.words))
        require(cursor, "invalid_cursor: expected SET@OFFSET")
        self.reach_daemon()
        return self.page(cursor[1], int(cursor[2]))

    def entry(self, handle):
        self.reach_daemon()
        parts = re.fullmatch(r"([0-9a-f]{32}):([1-9]\d*)", handle)
        require(parts, "invalid_handle: expected SET:N")
        entry = dict(enumerate(self.load_set(parts[1])["entries"], 1)).get(int(parts[2]), {})
        require("path" in entry, "invalid_handle: no such hit")
        require(self.member in (None, entry["member"]), "invalid_member: not the handle's owner")
        return self.located(entry)

    def ctx(self):
        handle = " ".join(self.words)
        entry = self.entry(handle)
        reply = {"generation": self.index_state(entry["member"])["generation"], "truncated": False}
        hit = self.hit(entry, handle, verbose=True)
        source = {key: hit[key] for key in ("path", "revision", "start", "end", "name")}
        edge = {"kind": "calls", "resolution": "unresolved", "provenance": "syntax"}
        edge |= {key: hit[key] for key in ("path", "start", "end")}
        reply |= {"hit": hit, "relationships": [edge | {"source": source, "target": None}]}
        reply |= TOKENIZER | self.owner(entry["member"])
        require(fits(reply, self.budget), "budget_too_small: raise --budget")
        return reply

    def show(self):
        handle, offset = " ".join(self.words), None
        if live := re.fullmatch(r"path:(.+):([1-9]\d*)-(\d+)", handle):
            path = os.fsdecode(unquote_to_bytes(live[1]))
            entry = self.locate(self.target(), path, live[2], live[3]) | {"live": True}
            handle = self.save_set([entry], {}) + ":1"
        elif resumed := re.fullmatch(r"read:(.+)@(\d+)", handle):
            handle, offset = resumed[1], int(resumed[2])
        entry = self.entry(handle)
        data, start, end = self.source(entry), offset or entry["start"], entry["end"]
        require(digest(data) == entry["revision"], "stale_source: the file has changed")
        require(indexable(data), "source_excluded: binary or oversized file")
        rows = [row for row in rows_of(data) if start <= row["start"] < end]
        about = {"path": spell(entry["path"]), "revision": entry["revision"], "verified": not live}
        about |= {"start": start, "end": end} | TOKENIZER | self.owner(entry["member"])
        about |= {"freshness": "current"} if GEN >= 6 else {}
        if entry.get("live"):
            about |= {"verified": False} | ({"source": "current_file"} if GEN >= 5 else {})

        def reply_with(count):
            following = f"read:{handle}@{rows[count]['start']}" if len(rows) > count else None
            reply = about | {"lines": rows[:count], "next": following, "truncated": bool(following)}
            return show_in_lines(reply) if self.in_lines else reply

        fault = SCRIPT.get("show_faults", {}).get(f"{entry['member']}/{entry['path']}")
        if fault == "wrong_text":  # as long as the real text, so that only the bytes differ
            for row in rows:
                row["text"] = re.sub(
                    "[ -~]", lambda old: "Y" if old[0] == "X" else "X", row["text"]
                )
        most = min(len(rows), SCRIPT.get("show_rows", 200))
        self.deliver(longest(reply_with, most, self.budget), fault)


def finish_usage(kind, text):
    """Help, version and parse errors are wrapped in JSON before generation 5."""
    if kind == "error":
        print(text, end="", file=sys.stderr)
    finish(text.encode() if GEN >= 5 else {kind: text}, 2 if kind == "error" else 0)


def parse(arguments):
    flags, words = {}, []
    for argument in (rest := iter(arguments)):
        flag, inline, value = SHORT_FLAGS.get(argument, argument).partition("=")
        name = flag[2:] if flag.startswith("--") else None
        if argument == "--":
            words += rest
        elif not argument.startswith("-"):
            words.append(argument)
        elif name in VALUED and name not in flags:
            flags[name] = value if inline else next(rest, "-")
            require(not flags[name].startswith("-"), f"a value is required for '{flag}'")
        else:
            known = name in SWITCHES and name not in flags and not inline
            require(known, f"unexpected argument '{argument}' found")
            flags[name] = True
    for name in ("sem", "rerank", "workspace"):
        require(not {name, f"no-{name}"} <= set(flags), f"'--{name}' conflicts with '--no-{name}'")
    for name in ("budget", "limit"):
        require(flags.get(name, "1").isdecimal(), f"invalid value for '--{name}'")
    require(flags.get("diagnostics", "off") in ("off", "metadata", "detailed"), "invalid value")
    require(flags.get("format", "json") in ("json", "lines"), "invalid value for '--format'")
    if "no-daemon" not in flags:  # daemons get the words again, without the "--"
        require(not any(word.startswith("-") for word in words), "daemon: unexpected argument")
    return flags, words


def finish_help(budget):
    if GEN < 5 and budget < 2000:
        finish({"help": "Options: --workspace, --member, --root, --cache.", "truncated": True})
    options = [f"      --{name} <{name.upper()}>\n" for name in VALUED]
    options += [f"      --{name}\n" for name in SWITCHES]
    finish_usage("help", "Usage: trufflepig [OPTIONS] [WORDS]...\n\nOptions:\n" + "".join(options))


def run(flags, words, budget):
    require(budget <= 1000000, "invalid_budget: at most 1000000")
    require(1 <= int(flags.get("limit", 20)) <= 10000, "invalid_limit: expected 1 to 10000")
    clashes = "json" in flags and flags.get("format") == "lines"
    require(not clashes, "invalid_options: --json conflicts with --format lines")
    verb, *rest = words or ["status"]
    if verb not in VERBS:
        require(GEN == 1, f"unknown_command: {verb}")
        verb, rest = "search", words
    require(budget >= 2000 or verb not in ("index", "status", "ws", "semantic"), "budget_too_small")
    if verb == "semantic-check":
        return semantic_check(rest)
    rootless = {
        ("system-serve",): lambda: router().serve(),
        ("system", "ensure"): ensure_router,
        ("system", "status"): lambda: {"status": "ok" if router().state() else "not_running"},
        ("system", "stop"): lambda: router().stop(),
        ("semantic-worker-serve",): lambda: worker().serve(config=inference_config()),
        ("semantic", "worker", "status"): worker_status,
        ("semantic", "worker", "stop"): lambda: worker().stop(),
    }
    if action := rootless.get((verb, *rest)):
        allowed = "no-daemon" not in flags or (verb == "semantic-worker-serve" and GEN < 6)
        require(allowed or verb == "system", "invalid_options: --no-daemon is refused here")
        return action()
    require(not verb.startswith(("system", "semantic-")), f"usage: {verb}")
    return getattr(Call(flags, verb, rest), verb.removeprefix("workspace-"))()


def main():
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        flags, words = parse(sys.argv[1:])
    except ReportedError as error:
        finish_usage("error", f"error: {error}\n")
    budget = int(flags.get("budget", 600))
    if budget == 0:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    try:
        if "help" in flags:
            finish_help(budget)
        if "version" in flags:
            finish_usage("version", "trufflepig 0.1.0\n")
        finish(run(flags, words, budget))
    except (ReportedError, OSError) as error:
        print(error, file=sys.stderr)
        reply = {"error": str(error)}
        finish(reply if fits(reply, budget) else {"error": "budget_too_small"}, 2)


if __name__ == "__main__":
    main()
