"""The probe: starts, times and reaps the subject's commands from inside its sandbox.

It runs as a script, with the standard library alone. Every message is a frame: a four-byte length,
then that many bytes. The probe greets with one JSON frame, then answers each JSON request:

    {"run": [ARGV, ...], "environment", "timeout_seconds", "output_limit"}
        runs the commands at once, and answers three frames for each: JSON, stdout, stderr
    the same, with "in_turn_seconds"
        runs them one after another, until one must be stopped or they have taken that long
        together, and answers {"ran": COUNT} before the frames of those that ran
    either, with "places": [{"directory", "environment"}, ...]
        starts each command in its own directory, and with its own variables
    the first, with "as_scripts": true
        runs each ARGV, a Python file with its arguments, in a fork, which starts much sooner
    {"serve": NAME, "argv", "place"}
        starts a server that speaks JSON-RPC in lines, and answers {"error": null or why not}
    {"send": [[NAME, MESSAGE], ...], "timeout_seconds", "output_limit"}
        sends the messages at once, and answers as for commands. Stdout is the response's line.
    {"end_all": true}
        ends every process that the subject left, and answers {}

Time in which the probe itself was suspended is reported as `paused_ns`, and no timeout counts it.

When its stdin closes, in mid-call too, it ends all that it started, and then itself.
"""

import ctypes
import json
import os
import resource
import select
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import chdir, nullcontext, suppress
from typing import Any

STDIN = 0
PR_SET_CHILD_SUBREAPER = 36
SYS_PIDFD_OPEN = 434  # the same on every architecture; not every Python has os.pidfd_open
REAP_INTERVAL_MS = 100
GRACE_SECONDS = 1.0
REMARKS_BYTES = 2000
# A gap between two looks is a pause if it is longer than half of the timeout, within these bounds.
PAUSE_BOUNDS_NS = (300_000_000, 1_000_000_000)
# The same on every host that allows it. Docker's own default fell from a million to 1,024 in 29.
OPEN_FILES = 65536
# The kernel's RSS counters lag a little, so a child at the floor can read just above it.
FLOOR_MARGIN_BYTES = 1 << 20
# Python ignores SIGPIPE and SIGXFSZ, and a shell's background job SIGINT and SIGQUIT.
RESTORED_SIGNALS = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT)

libc = ctypes.CDLL(None, use_errno=True)
no_input = os.open(os.devnull, os.O_RDONLY)


def spawn(argv: list[str], environment: dict[str, str], streams: list[int]) -> tuple[int, int]:
    """Gives the PID, and the time just before the start."""
    program = argv[0] if "/" in argv[0] else on_path(argv[0], environment)
    if program is None:
        raise OSError(f"there is no program {argv[0]!r} on the sandbox's PATH")
    actions = [(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(streams)]
    started_ns = time.monotonic_ns()
    pid = os.posix_spawn(
        program, argv, environment, file_actions=actions, setpgroup=0, setsigdef=RESTORED_SIGNALS
    )
    return pid, started_ns


def on_path(name: str, environment: dict[str, str]) -> str | None:
    import shutil  # it loads three compression libraries, which most passes can do without

    return shutil.which(name, path=environment.get("PATH"))


def fork_script(argv: list[str], _: dict[str, str], streams: list[int]) -> tuple[int, int]:
    """Like `spawn`. What the script imports or reads never adds to the probe's own memory."""
    if pid := os.fork():
        return pid, time.monotonic_ns()
    try:
        for number, fd in enumerate(streams):
            os.dup2(fd, number)
        sys.argv = argv
        with open(argv[0], "rb") as script:
            exec(compile(script.read(), argv[0], "exec"), {"__name__": "__main__"})
        sys.stdout.flush()
        os._exit(0)
    except Exception as error:
        os.write(2, repr(error).encode(errors="replace"))
    finally:
        os._exit(1)


def open_pidfd(pid: int) -> int:
    pidfd: int = libc.syscall(SYS_PIDFD_OPEN, pid, 0)
    if pidfd < 0:
        sys.exit(f"pidfd_open: {os.strerror(ctypes.get_errno())}; Linux 5.3 or later is needed")
    return pidfd


class Timed:
    """A command or a message."""

    def __init__(self, timeout_seconds: float) -> None:
        self.timeout_ns = int(timeout_seconds * 1e9)
        self.started_ns = self.ended_ns = self.paused_ns = 0
        self.ending = "exited"
        self.return_code: int | None = None

    def kill(self, ending: str) -> None:
        raise NotImplementedError

    def send_outcome(self, max_rss_bytes: int | None) -> None:
        send_json(
            {
                "ending": self.ending,
                "return_code": self.return_code,
                "started_ns": self.started_ns,
                "elapsed_ns": self.ended_ns - self.started_ns,
                "paused_ns": self.paused_ns,
                "max_rss_bytes": max_rss_bytes,
            }
        )


class Command(Timed):
    def __init__(self, argv: list[str], timeout_seconds: float, output_limit: int) -> None:
        super().__init__(timeout_seconds)
        self.argv = argv
        self.output_limit = output_limit
        # Both ends stay open here. A hang-up would keep us busy just as the command exits.
        self.pipes = [os.pipe(), os.pipe()]
        self.outputs = {read_end: bytearray() for read_end, _ in self.pipes}
        for read_end in self.outputs:
            os.set_blocking(read_end, False)
        self.pid = self.pidfd = -1
        self.max_rss_bytes: int | None = None

    def start(self, place: dict[str, Any], is_script: bool) -> bool:
        launch = fork_script if is_script else spawn
        streams = [no_input, self.pipes[0][1], self.pipes[1][1]]
        try:
            with chdir(place["directory"]) if "directory" in place else nullcontext():
                self.pid, self.started_ns = launch(self.argv, place["environment"], streams)
        except (OSError, ValueError) as error:  # ValueError: a NUL in an argument
            self.started_ns = self.ended_ns = time.monotonic_ns()
            self.ending = "not_started"
            self.outputs[self.pipes[1][0]] += str(error).encode(errors="replace")
            return False
        self.pidfd = open_pidfd(self.pid)
        return True

    def read(self, pipe: int) -> bool:
        """Take what the pipe holds. False once nothing more is to be had from it."""
        output = self.outputs[pipe]
        with suppress(BlockingIOError):
            while chunk := os.read(pipe, 1 << 16):
                output += chunk
                if len(output) > self.output_limit:
                    del output[self.output_limit :]
                    self.kill("output_limit")
                    break
            return False
        return True

    def kill(self, ending: str) -> None:
        if self.ending == "exited":
            self.ending = ending
            with suppress(ProcessLookupError):  # it may have left its group
                os.killpg(self.pid, signal.SIGKILL)
            os.kill(self.pid, signal.SIGKILL)

    def finish(self, ended_ns: int) -> None:
        """The call ends with its process, although a daemon may still hold its pipes."""
        self.ended_ns = ended_ns
        for pipe in self.outputs:
            self.read(pipe)
        _, status, usage = os.wait4(self.pid, 0)
        os.close(self.pidfd)
        self.max_rss_bytes = usage.ru_maxrss * 1024
        if self.ending == "exited":
            self.return_code = os.waitstatus_to_exitcode(status)

    def report(self, rss_floor: int) -> None:
        above_floor = self.max_rss_bytes is not None and self.max_rss_bytes > rss_floor
        self.send_outcome(self.max_rss_bytes if above_floor else None)
        for read_end, write_end in self.pipes:
            os.close(read_end)
            os.close(write_end)
            send(self.outputs[read_end])


class Message(Timed):
    def __init__(self, server: "Server", body: dict[str, Any], timeout_seconds: float) -> None:
        super().__init__(timeout_seconds)
        self.server, self.id = server, body.get("id")
        self.line = json.dumps(body).encode() + b"\n"
        self.response = self.remarks = b""

    def start(self) -> None:
        self.server.unanswered[self.id] = self
        self.started_ns = time.monotonic_ns()
        self.server.write(self.line)
        if self.id is None:  # a notification
            self.finish(time.monotonic_ns(), b"")

    def finish(self, ended_ns: int, response: bytes) -> None:
        del self.server.unanswered[self.id]
        self.ended_ns, self.response, self.return_code = ended_ns, response, 0

    def kill(self, ending: str) -> None:
        """Gives up on the response. The server lives on until `end_all`."""
        self.finish(time.monotonic_ns(), b"")
        self.ending, self.remarks = ending, self.server.remarks()
        self.return_code = self.server.status if ending == "server_ended" else None


class Server:
    def __init__(self, argv: list[str], place: dict[str, Any]) -> None:
        (its_input, self.input), (self.output, its_output) = os.pipe(), os.pipe()
        # A file, since nobody empties a pipe between two calls.
        self.log = os.open(place["environment"]["TMPDIR"], os.O_TMPFILE | os.O_RDWR | os.O_APPEND)
        try:
            with chdir(place["directory"]):
                self.pid, _ = spawn(argv, place["environment"], [its_input, its_output, self.log])
        finally:
            os.close(its_input)
            os.close(its_output)
        self.pidfd = open_pidfd(self.pid)
        os.set_blocking(self.input, False)
        os.set_blocking(self.output, False)
        self.status: int | None = None
        self.has_hung_up = False
        self.unwritten, self.received = b"", bytearray()
        self.unanswered: dict[Any, Message] = {}  # by id

    def write(self, more: bytes = b"") -> None:
        self.unwritten += more
        try:
            self.unwritten = self.unwritten[os.write(self.input, self.unwritten) :]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self.unwritten = b""

    def read(self, output_limit: int) -> None:
        with suppress(BlockingIOError):
            while len(self.received) <= output_limit and not self.has_hung_up:
                self.received += (chunk := os.read(self.output, 1 << 16))
                self.has_hung_up = not chunk
                if b"\n" in chunk:
                    now = time.monotonic_ns()
                    *lines, self.received = self.received.split(b"\n")
                    for line in lines:
                        self.take(bytes(line), now)
                    return
        if len(self.received) > output_limit:
            self.received.clear()
            self.give_up("output_limit")

    def take(self, line: bytes, now: int) -> None:
        try:
            body = json.loads(line)
            number, method = body.get("id"), body.get("method")
            awaited = self.unanswered.get(number)
        except (ValueError, AttributeError, TypeError, RecursionError):
            os.write(self.log, line[:REMARKS_BYTES] + b"\n")  # a banner, or a stray print
            return
        if method and number is not None:
            refusal = {"error": {"code": -32601, "message": "Method not found"}}
            answer = {"result": {}} if method == "ping" else refusal
            self.write(json.dumps({"jsonrpc": "2.0", "id": number, **answer}).encode() + b"\n")
        elif awaited and not method:
            awaited.finish(now, line)
        elif not method:
            os.write(self.log, line[:REMARKS_BYTES] + b"\n")

    def give_up(self, ending: str) -> None:
        for message in list(self.unanswered.values()):
            message.kill(ending)

    def remarks(self) -> bytes:
        """The end of what it printed besides its responses."""
        return os.pread(self.log, REMARKS_BYTES, max(0, os.fstat(self.log).st_size - REMARKS_BYTES))

    def close(self) -> None:
        for fd in (self.input, self.output, self.log, self.pidfd):
            os.close(fd)


servers: dict[str, Server] = {}


def serve(request: dict[str, Any]) -> None:
    try:
        servers[request["serve"]] = Server(request["argv"], request["place"])
    except (OSError, ValueError) as error:
        send_json({"error": str(error)})
    else:
        send_json({"error": None})


def exchange(request: dict[str, Any]) -> None:
    timeout = request["timeout_seconds"]
    messages = [Message(servers[name], body, timeout) for name, body in request["send"]]
    pauses = PauseWatch(messages, timeout)
    for message in messages:
        message.start()
    while waiting := [it for it in messages if not it.ended_ns]:
        wait_for_responses(waiting, request["output_limit"])
        pauses.look()
        enforce_deadlines([it for it in waiting if not it.ended_ns])
    for message in messages:
        message.send_outcome(None)
        send(message.response)
        send(message.remarks)


def wait_for_responses(waiting: list[Message], output_limit: int) -> None:
    asked = list({it.server: None for it in waiting})
    outputs = (it.output for it in asked if not it.has_hung_up)
    readable = [STDIN, *outputs, *(it.pidfd for it in asked)]
    writable = [it.input for it in asked if it.unwritten]
    left_ns = min(it.started_ns + it.paused_ns + it.timeout_ns for it in waiting)
    seconds = min(REAP_INTERVAL_MS / 1000, max(0, left_ns - time.monotonic_ns()) / 1e9)
    ready, has_room, _ = select.select(readable, writable, [], seconds)
    if STDIN in ready:
        sys.exit()
    for server in asked:
        if server.input in has_room:
            server.write()
        if server.output in ready:
            server.read(output_limit)
        elif server.pidfd in ready:
            reap_orphans(spare=set())
            server.give_up("server_ended")


class PauseWatch:
    """Notices SIGSTOP, a frozen container or a sleeping host, as a long gap between two looks."""

    def __init__(self, commands: Sequence[Timed], timeout_seconds: float) -> None:
        least, most = PAUSE_BOUNDS_NS
        self.commands, self.longest_gap_ns = commands, min(max(timeout_seconds * 5e8, least), most)
        self.queued_ns = time_queued_ns()
        self.looked = self.clocks()

    @staticmethod
    def clocks() -> tuple[int, int]:
        """Only the second runs while the host sleeps."""
        return time.monotonic_ns(), time.clock_gettime_ns(time.CLOCK_BOOTTIME)

    def look(self) -> None:
        before, self.looked = self.looked, self.clocks()
        awake_ns, gap_ns = (now - then for now, then in zip(self.looked, before, strict=True))
        if gap_ns <= self.longest_gap_ns:
            return
        # Waiting for a core is no pause: the subject's own load or CPU limit can cause it.
        queued_before, self.queued_ns = self.queued_ns, time_queued_ns()
        if gap_ns - min(awake_ns, self.queued_ns - queued_before) > self.longest_gap_ns:
            for command in self.commands:
                if command.started_ns and not command.ended_ns:
                    command.paused_ns += min(awake_ns, self.looked[0] - command.started_ns)
                command.paused_ns = max(1, command.paused_ns)  # they are only of use together


def time_queued_ns() -> int:
    """How long this process has waited for a core, or 0 if the kernel does not say."""
    with suppress(OSError, IndexError), open("/proc/self/schedstat", "rb") as statistics:
        return int(statistics.read().split()[1])
    return 0


def run(request: dict[str, Any]) -> None:
    commands = run_in_turn(request) if "in_turn_seconds" in request else run_together(request)
    # A child's ru_maxrss starts from the peak of the process that spawned it.
    rss_floor = own_peak_rss() + FLOOR_MARGIN_BYTES
    for command in commands:
        command.report(rss_floor)


def places_of(request: dict[str, Any]) -> list[dict[str, Any]]:
    return request.get("places") or [{"environment": request["environment"]}] * len(request["run"])


def run_together(request: dict[str, Any]) -> list[Command]:
    commands = [
        Command(argv, request["timeout_seconds"], request["output_limit"])
        for argv in request["run"]
    ]
    pauses, running = PauseWatch(commands, request["timeout_seconds"]), []
    for command, place in zip(commands, places_of(request), strict=True):
        if command.start(place, request.get("as_scripts", False)):
            running.append(command)
        pauses.look()
    watch(running, pauses)
    return commands


def run_in_turn(request: dict[str, Any]) -> list[Command]:
    commands, seconds_left = [], request["in_turn_seconds"]
    for argv, place in zip(request["run"], places_of(request), strict=True):
        timeout = min(request["timeout_seconds"], seconds_left)
        one = {"run": [argv], "places": [place], "timeout_seconds": timeout}
        [command] = run_together(request | one)
        commands.append(command)
        seconds_left -= (command.ended_ns - command.started_ns - command.paused_ns) / 1e9
        if command.ending != "exited" or seconds_left <= 0:
            break
    send_json({"ran": len(commands)})
    return commands


def watch(running: list[Command], pauses: PauseWatch) -> None:
    owners = {fd: command for command in running for fd in (*command.outputs, command.pidfd)}
    poller = select.poll()
    for fd in (STDIN, *owners):
        poller.register(fd, select.POLLIN)
    while running:
        ready = poller.poll(enforce_deadlines(running))
        now = time.monotonic_ns()
        pauses.look()
        for fd, _ in ready:
            if fd == STDIN:  # the controller sends nothing during a call, so it is gone
                sys.exit()
            command = owners.get(fd)
            if command and fd == command.pidfd:
                for own in [own for own, owner in owners.items() if owner is command]:
                    poller.unregister(own)
                    del owners[own]
                command.finish(now)
                running.remove(command)
            elif command and not command.read(fd):
                poller.unregister(fd)
                del owners[fd]
        if not ready:
            reap_orphans(spare={command.pid for command in running})


def enforce_deadlines(running: Sequence[Timed]) -> float:
    """Kill what is overdue, and give the milliseconds that may pass before the next look."""
    wait_ms: float = REAP_INTERVAL_MS
    for command in running:
        left_ns = command.started_ns + command.paused_ns + command.timeout_ns - time.monotonic_ns()
        if left_ns <= 0:
            command.kill("timeout")
        else:
            wait_ms = min(wait_ms, left_ns / 1e6)
    return wait_ms


def reap_orphans(spare: set[int]) -> bool:
    """Collect the children that have ended. False if there is no child left at all."""
    try:
        while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if ended.si_pid in spare:
                break
            status = os.waitstatus_to_exitcode(os.waitpid(ended.si_pid, 0)[1])
            for server in servers.values():
                if server.pid == ended.si_pid and server.status is None:
                    server.status = status
    except ChildProcessError:
        return False
    return True


def adopt_orphans() -> None:
    libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def end_all(grace_seconds: float = GRACE_SECONDS) -> None:
    """Signal our children until none is left. As each ends, its own children become ours."""
    deadline = time.monotonic() + grace_seconds
    asked: set[int] = set()
    out_of_reach: set[int] = set()
    while reap_orphans(spare=set()):
        living = children()
        if living and out_of_reach.issuperset(living):
            return
        for pid in living:
            try:
                if time.monotonic() >= deadline:
                    os.kill(pid, signal.SIGKILL)
                elif pid not in asked:
                    os.kill(pid, signal.SIGTERM)
                    asked.add(pid)
            except PermissionError:  # it has become another user, as under sudo
                out_of_reach.add(pid)
        time.sleep(0.002)


def children() -> list[int]:
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(pid))
    return found


def own_peak_rss() -> int:
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM:"))


def receive(size: int) -> bytes:
    data = b""
    while len(data) < size:
        while not select.select([STDIN], [], [], REAP_INTERVAL_MS / 1000)[0]:
            reap_orphans(spare=set())
        chunk = os.read(STDIN, size - len(data))
        if not chunk:
            sys.exit()
        data += chunk
    return data


def send(payload: bytes | bytearray) -> None:
    sys.stdout.buffer.write(len(payload).to_bytes(4, "big"))
    sys.stdout.buffer.write(payload)


def send_json(message: dict[str, Any]) -> None:
    send(json.dumps(message).encode())


def set_open_files_limit() -> int:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    soft = min(OPEN_FILES, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    return soft


def main() -> None:
    adopt_orphans()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        namespace = os.readlink("/proc/self/ns/pid")
        send_json({"pid_namespace": namespace, "open_files_limit": set_open_files_limit()})
        while True:
            sys.stdout.buffer.flush()
            request = json.loads(receive(int.from_bytes(receive(4), "big")))
            if "run" in request:
                run(request)
            elif "send" in request:
                exchange(request)
            elif "serve" in request:
                serve(request)
            else:
                end_all()
                while servers:
                    servers.popitem()[1].close()
                send_json({})
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        end_all()


if __name__ == "__main__":
    main()
