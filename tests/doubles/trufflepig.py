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
GEN = SCRIPT.get("generation", 5)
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
    "index status ws search more show ctx stop serve workspace-serve",
    *("semantic semantic-worker-serve", "", "system system-serve"),
)
INFERENCE_KEYS = since(
    "provider gpu_uuid model_dir runtime_library cuda_preload_library arena_bytes",
    *("", "rerank_model_dir rerank_gpu_uuid", "", "", "idle_unload_seconds"),
)
SHORT_FLAGS = {"-b": "--budget", "-n": "--limit", "-h": "--help", "-V": "--version"}
PATH_BYTES = bytes(set(range(0x21, 0x7F)) - set(b"%:@"))
TOKENIZER = {"tokenizer": "o200k_base"}
FALSE_OWNERS = {
    "wrong_member": {"member": "impostor"},
    "wrong_repository": {"repository": "/somewhere/else"},
}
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


def touch_memory(key, seconds=0.3):
    block = b"x" * (SCRIPT.get(key, 0) << 20)
    time.sleep(seconds if block else 0)
    return block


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
    second = config.get("rerank_gpu_uuid", uuid)
    return {"provider": provider, "gpu_uuid": uuid, "rerank_gpu_uuid": second}


def ensure_worker():
    inference_config()
    if "worker_never_starts" in FAULTS or (worker().directory / "died").exists():
        return False
    return worker().ensure(*["--no-daemon"] * (GEN < 6), "semantic-worker-serve")


def worker_status():
    config, state = inference_config(), worker().state()
    seen = dict(state["config"] if state else config)
    match = bool(state) and seen == config and "handshake_mismatch" not in FAULTS
    if state and "worker_on_cpu" in FAULTS:
        seen = {"provider": "cpu", "gpu_uuid": None, "rerank_gpu_uuid": None}
    if state and "worker_wrong_uuid" in FAULTS:
        seen["gpu_uuid"] = "GPU-deadbeef-dead-beef-dead-beefdeadbeef"
    error = "model checksum mismatch" if state and "model_load_fails" in FAULTS else None
    loaded = bool(state) and not error
    second = seen.pop("rerank_gpu_uuid")
    status = {"state": "Ready" if loaded else "Loading" if state else "NotRunning", **seen}
    status |= {"loaded": loaded, "pending": 0, "handshake_match": match, "error": error}
    status |= {"config_fingerprint": digest(repr(seen)), "model_fingerprint": digest("model")}
    if GEN >= 3:
        status |= {"rerank_loaded": loaded, "rerank_gpu_uuid": second}
        status |= {"rerank_error": None, "rerank_pending": 0}
    return status


def worker_trouble(lane):
    """Why the worker cannot take this request, or None."""
    try:
        require(not ensure_worker(), f"{lane}_loading")
        status = worker_status()
        require(status["loaded"], f"{lane}_worker: {status['error'] or 'not running'}")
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


def count_files(root):
    sizes, total = [], 0
    for directory, folders, names in os.walk(root):
        folders[:] = set(folders) - {".git", "target", "node_modules", ".trufflepig"}
        for path in (Path(directory, name) for name in names):
            if path.is_file() and not path.is_symlink():
                total += 1
                data = path.read_bytes() if os.access(path, os.R_OK) else b"\0"
                sizes += [len(data)] if indexable(data) else []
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


def finish(output, code=0):
    if not isinstance(output, bytes):
        output = json.dumps(output, separators=(",", ":"), ensure_ascii=False).encode() + b"\n"
    sys.stdout.buffer.write(output)
    sys.stdout.flush()
    os._exit(code)  # without the interpreter's tidying up


def hang():
    while True:
        signal.pause()


def deliver(reply, fault):
    """Commit the faults that `search`, `show` and `ctx` share."""
    text = json.dumps(reply).encode()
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
    errors = ("error", "timed_out", "budget_too_small", "source_excluded")
    errors += ("stale_source", "stale_result", "expired_result")
    require(fault not in errors, f"daemon: {fault}: scripted failure")
    garbage = {"non_json": b"no results today\n", "non_utf8": b'{"hits":"\xff\xfe"}\n'}
    garbage["json_array"] = [reply]
    finish(garbage.get(fault, reply), 2 if fault == "exit_2_with_hits" else 0)


class Call:
    """One command against a workspace, or a single root as a workspace of one."""

    def __init__(self, flags, words):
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
        coverage = count_files(os.devnull if "index_empty" in FAULTS else self.roots[member])
        if coverage != old["coverage"] and "index_unpublished" not in FAULTS:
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
        index = self.index_state(member)
        generation, total = index["generation"], index["coverage"]["indexed_files"]
        status = load(self.stored(member, "preparation"))
        if status and status["generation"] == generation:
            return status
        counts = {"cursor": 0, "total": total, "cached": 0, "missing": total, "failures": 0}
        return {"generation": generation, "state": "idle", **counts, "error": None}

    def prepare(self, member):
        require(self.published(member), "index_warming: preparation needs a published index")
        status = self.preparation(member)
        total, missing = status["total"], int("prepare_missing" in FAULTS)
        status |= {"state": "completed", "error": None}
        asked = tally(self.stored(member, "asked"))
        no_model = not self.direct and not worker_status()["loaded"]
        if no_model or "prepare_failed" in FAULTS:
            status, missing = status | {"state": "failed"}, total
            status["error"] = "preparation_worker_timeout"
        elif "prepare_capacity" in FAULTS:
            status, missing = status | {"state": "capacity"}, total
        elif asked <= len(unfinished := SCRIPT.get("prepare_states", ())):
            status, missing = status | {"state": unfinished[asked - 1]}, total
        status |= {"cursor": total, "cached": total - missing, "missing": missing}
        save(self.stored(member, "preparation"), status)
        return status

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
        asked = flag in self.flags or (default and f"no-{flag}" not in self.flags)
        return asked or "ignores_lane_flags" in FAULTS

    def embedding_trouble(self, query):
        vector = self.cache / "vectors" / digest(query)
        if "lexical_fallback" in FAULTS:
            return "semantic_unavailable: cannot load the runtime library"
        if vector.exists():
            return None
        if trouble := "semantic_pending" if self.direct else worker_trouble("semantic"):
            return trouble
        requests = tally(worker().directory / f"requests-{worker().state()['life']}")
        if requests <= SCRIPT.get("cold_searches", 0):
            return "semantic_loading"
        save(vector, query)
        return None

    def lanes(self, query, fault):
        """The lane fields that every searched member shares."""
        literal = GEN >= 5 and re.fullmatch(r'"[^"]*"', query)
        if literal or query.startswith(("sym:", "re:", "refs:")):
            return {}
        troubles, forced = {}, {"skipped": "root_limit", "unavailable": "deadline"}.get(fault)
        if self.wants("sem", "enabled") and GEN == 1:
            require("lexical_fallback" not in FAULTS, "semantic_unavailable: no model")
        elif self.wants("sem", "enabled"):
            troubles["semantic"] = forced or self.embedding_trouble(query)
        if self.wants("rerank", "rerank"):
            broken = (self.direct or "rerank_fallback" in FAULTS) and "rerank_unavailable"
            troubles["rerank"] = forced or broken or worker_trouble("rerank")
        fields = {}
        for lane, reason in troubles.items():
            failed = "skipped" if fault == "skipped" else "unavailable"
            fields[f"{lane}_status"] = failed if reason else "ready"
            fields |= {f"{lane}_reason": reason} if reason else {}
        return fields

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
            return {"member": member, "state": "warming"}, []
        if fault == "other_member_timed_out" and member != self.home:
            return {"member": member, "state": "timed_out"}, []
        entries = []
        for hit in SCRIPT.get("hits", {}).get(query, ()):
            name, path, first, last = re.fullmatch(r"(?s)([^/]+)/(.+):(\d+)-(\d+)", hit).groups()
            if name == member and (GEN == 1 or all(seen["path"] != path for seen in entries)):
                entries.append(self.locate(name, path, first, last) | {"rank": len(entries) + 1})
        excluded = index["coverage"]["excluded_files"]
        issues = ({"excluded_files": excluded} if excluded else {}) | lanes
        if lanes.get("semantic_status") == "ready" and self.preparation(member)["missing"]:
            issues["semantic_status"] = "partial"
        if lanes.get("rerank_status") == "ready" and not entries:
            issues["rerank_status"] = "skipped"
        row = {"member": member, "state": "searched", "generation": index["generation"]}
        row |= {"retained": len(entries), "truncated": False, "partial": GEN < 5 and excluded > 0}
        return row | {"issues": issues}, entries

    def split_query(self):
        """The query, and the members that --member or a selector names (None if neither does)."""
        text, chosen = " ".join(self.words), [self.member] if self.member else None
        selector = re.compile(r"(?<!\S)(in:\S+|ws:home|ws:all)(?:\s+|$)")
        if not self.name:
            return text.strip(), chosen
        for word in selector.findall(text):
            named = {"ws:all": list(self.roots), "ws:home": [self.home]}.get(word, [word[3:]])
            agrees = chosen in (None, named) and set(named) <= set(self.roots)
            require(agrees, f"invalid_scope: {word}")
            chosen = named
        return selector.sub("", text).strip(), chosen

    def search_fault(self, query):
        fault = SCRIPT.get("search_faults", {}).get(query, "")
        if fault.endswith("_once"):
            first = tally(self.cache / "faults" / digest(query)) == 1
            fault = fault.removesuffix("_once") if first else ""
        return "warming" if "always_warming" in FAULTS else fault

    def search(self):
        query, chosen = self.split_query()
        require(query, "invalid_query: empty query")
        self.reach_daemon()
        touch_memory("call_spike_mib")
        delay = SCRIPT.get("search_seconds", 0)
        time.sleep(delay.get(query, 0) if isinstance(delay, dict) else delay)
        fault = self.search_fault(query)
        require("every_search_fails" not in FAULTS, "daemon: cannot bind its socket")
        if fault == "daemon_dies":
            self.daemon.stop()
        lanes, scope, found = self.lanes(query, fault), None, []
        for member in sorted(chosen or self.roots, key=lambda name: name != self.home):
            found.append(self.search_member(member, query, lanes, fault))
            if GEN >= 5 and not chosen and member == self.home:
                if found[0][1] or found[0][0]["state"] == "warming":
                    scope = "home"
                    break
                scope = "all (no home hits)"
        rows = [row for row, _ in found]
        entries = sorted((e for _, hits in found for e in hits), key=lambda e: e["rank"])
        excused = self.name and (scope == "home" or fault == "warming")
        code = "workspace_unavailable" if self.name else "index_warming"
        require(excused or any("issues" in row for row in rows), f"{code}: no member answered")
        if entries and "worker_dies" in FAULTS and worker().state():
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
        hit = {"handle": handle} | {key: entry[key] for key in ("start_line", "end_line")}
        hit |= {"member": entry["member"]} if self.name else {}
        if verbose:
            hit |= {key: entry[key] for key in ("revision", "start", "end")}
            hit |= {"entry": "live_source", "path": spell(entry["path"]), "name": "scripted"}
            hit |= {"member_rank": entry.get("rank", 1)} if self.name else {}
            return hit | {"kind": "function", "provenance": "lexical"}
        path = self.roots[entry["member"]] / entry["path"]
        hit["file"] = "file://" + spell(path, PATH_BYTES.translate(None, b"?#"))
        return hit | ({"snippet": entry["snippet"]} if GEN >= 5 else {})

    def page(self, name, offset):
        stored = self.load_set(name)
        end = offset + min(int(self.flags.get("limit", 20)), SCRIPT.get("page_hits", 10))
        numbered = list(enumerate(stored["entries"], 1))
        hits = [self.hit(entry, f"{name}:{number}") for number, entry in numbered[offset:end]]
        following = f"{name}@{end}" if end < len(numbered) else None
        return stored["header"] | TOKENIZER | {"next": following, "truncated": False, "hits": hits}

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
        return entry

    def ctx(self):
        handle = " ".join(self.words)
        entry = self.entry(handle)
        reply = {"generation": self.index_state(entry["member"])["generation"], "truncated": False}
        hit = self.hit(entry, handle, verbose=True)
        source = {key: hit[key] for key in ("path", "revision", "start", "end", "name")}
        edge = {"kind": "calls", "resolution": "unresolved", "provenance": "syntax"}
        edge |= {key: hit[key] for key in ("path", "start", "end")}
        edges = [edge | {"source": source, "target": None}] * SCRIPT.get("relationships", 1)
        reply |= {"hit": hit, "relationships": edges} | TOKENIZER | self.owner(entry["member"])
        changes = FALSE_OWNERS | {
            "no_relationships": {"relationships": []},
            "truncated": {"truncated": True},
            "wrong_revision": {"hit": hit | {"revision": digest(hit["revision"])}},
            "wrong_path": {"hit": hit | {"path": "another/" + hit["path"]}},
        }
        fault = SCRIPT.get("ctx_faults", {}).get(f"{entry['member']}/{entry['path']}")
        self.deliver(reply | changes.get(fault, {}), fault)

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
        cap = SCRIPT.get("show_rows", 200)
        following = f"read:{handle}@{rows[cap]['start']}" if len(rows) > cap else None
        reply = {"path": spell(entry["path"]), "revision": entry["revision"], "verified": not live}
        reply |= {"start": start, "end": end, "lines": rows[:cap], "next": following}
        reply |= {"truncated": bool(following)} | TOKENIZER | self.owner(entry["member"])
        if entry.get("live"):
            reply |= {"verified": False} | ({"source": "current_file"} if GEN >= 5 else {})
        fault = SCRIPT.get("show_faults", {}).get(f"{entry['member']}/{entry['path']}")
        if fault == "wrong_text":  # as long as the real text, so that only the bytes differ
            for row in rows:
                row["text"] = re.sub(
                    "[ -~]", lambda old: "Y" if old[0] == "X" else "X", row["text"]
                )
        lies = FALSE_OWNERS | {"unverified": {"verified": False}}
        self.deliver(reply | lies.get(fault, {}), fault)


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
    if "no-daemon" not in flags:  # daemons get the words again, without the "--"
        require(not any(word.startswith("-") for word in words), "daemon: unexpected argument")
    return flags, words


def finish_help(budget):
    require("no_help" not in FAULTS, "help is unavailable")
    if GEN < 5 and budget < 2000:
        finish({"help": "Options: --workspace, --member, --root, --cache.", "truncated": True})
    options = [f"      --{name} <{name.upper()}>\n" for name in VALUED]
    options += [f"      --{name}\n" for name in SWITCHES]
    finish_usage("help", "Usage: trufflepig [OPTIONS] [WORDS]...\n\nOptions:\n" + "".join(options))


def run(flags, words, budget):
    require(budget <= 1000000, "invalid_budget: at most 1000000")
    require(1 <= int(flags.get("limit", 20)) <= 10000, "invalid_limit: expected 1 to 10000")
    verb, *rest = words or ["status"]
    if verb not in VERBS:
        require(GEN == 1, f"unknown_command: {verb}")
        verb, rest = "search", words
    require(budget >= 2000 or verb not in ("index", "status", "ws", "semantic"), "budget_too_small")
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
    return getattr(Call(flags, rest), verb.removeprefix("workspace-"))()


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
        finish({"error": str(error)}, 2)


if __name__ == "__main__":
    main()
