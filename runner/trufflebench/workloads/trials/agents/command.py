"""The operator's own agent, in a container that has a network and nothing of the benchmark."""

import os
import re
import select
import shutil
import signal
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from docker.errors import APIError

from trufflebench.builds.engine import engine_errors
from trufflebench.sandbox.container import Attachment, DockerBackend, bind, start_advice
from trufflebench.sandbox.interface import ContainerConfig, Mount
from trufflebench.sources.no_proxy import no_proxy_variables
from trufflebench.sources.tree import make_world_readable
from trufflebench.support.errors import ArmError, InputError
from trufflebench.support.locks import opened
from trufflebench.workloads.trials.agents.interface import (
    IGNORED_REFUSAL,
    OUT_OF_TIME,
    Briefing,
    Ending,
    Phrasing,
)
from trufflebench.workloads.trials.agents.secrets import (
    DISTINCTIVE_LENGTH,
    Redactor,
    keys_in,
    read_secret,
    written_keys,
)
from trufflebench.workloads.trials.options import AgentConfig
from trufflebench.workloads.trials.shell import ShellTool
from trufflebench.workloads.trials.summary import AgentRecord

PROMPT_PLACEHOLDER = "{prompt}"

_INSIDE = "/trufflebench"
_LAST_LINE = re.compile(r"\ntrufflebench: exit code (\d+)\n")
_MOST_ANSWER_BYTES = 1 << 20
_MOST_LOG_CHARACTERS = 32 << 20
_KEPT_LOG_CHARACTERS = 20_000
_CHECK_SECONDS = 60
_CHECK = """\
command -v python3 || command -v node || command -v perl ||
    { echo "has none of python3, node and perl, one of which run needs" >&2; exit 1; }
command -v "$1" || { echo "has no command $1" >&2; exit 1; }"""

SOCKET_NAME = "tool"

_MOST_COMMAND_BYTES = 1 << 18  # more than one argument can hold, so a longer one cannot start
_CLIENT_SECONDS = 5


class CommandAgent:
    phrasing = Phrasing(
        "the command `run 'COMMAND'` on your PATH, which takes one quoted shell command",
        "print your answer and exit",
    )

    def __init__(
        self, config: AgentConfig, limits: ContainerConfig, backend: DockerBackend
    ) -> None:
        assert config.image
        assert config.command
        self._config, self._command = config, config.command
        self._limits, self._backend = limits, backend
        secrets = {name: read_secret(name) for name in config.secret_variables}
        keys = [*secrets.values(), *keys_in(secrets), *written_keys(config)]
        self.redactor = Redactor(keys)
        # An ordinary value struck from commands, their output or the answer would change figures.
        assignments = [f"{name}={value}" for name, value in config.environment.items()]
        values = (it for it in config.environment.values() if len(it) >= DISTINCTIVE_LENGTH)
        self._in_answers = Redactor([*keys, *assignments])
        self._in_logs = Redactor([*keys, *assignments, *values])
        with engine_errors(f"look for the image {config.image}"):
            try:
                image = backend.client.images.get(config.image)
            except APIError as error:
                if not error.is_client_error():  # which a malformed name is too
                    raise
                raise InputError(
                    f"the engine has no image {config.image}. Build it, or `docker pull` it."
                ) from None
        self._image_id = str(image.id)
        self._environment = config.environment | secrets
        in_image = (it.partition("=") for it in (image.attrs.get("Config") or {}).get("Env") or ())
        whole = {name: value for name, _, value in in_image} | self._environment
        if any(re.fullmatch("(https?|all)_proxy", name.lower()) for name in whole):
            self._environment |= no_proxy_variables(whole)
        self.record = AgentRecord(kind="command", model=config.model, image_id=self._image_id)

    def check(self) -> None:
        name = f"the image {self._config.image}"
        try:
            argv = ["/bin/sh", "-c", _CHECK, "sh", self._command[0]]
            with self._started(argv, "") as (_, output):
                while select.select([output], [], [], _CHECK_SECONDS)[0]:
                    if output.read() is None:
                        break
                code, log = _exit_code(output.stderr_text())
        except ArmError as error:
            advice = " It needs /bin/sh, and the network must exist."
            if start_advice(self._backend.engine, str(error)):  # which the error then has
                advice = ""
            raise InputError(self._in_logs.text(f"{name}: {error}{advice}")) from None
        if code != 0:
            said = self._in_logs.text(log).strip()[-300:] or "ran no shell"
            advice = start_advice(self._backend.engine, said) if code is None else ""
            message = f"{name} {said}. {advice or 'Add that, or name another.'}"
            raise InputError(self._in_logs.text(message))

    def solve(self, briefing: Briefing, tool: ShellTool) -> Ending:
        prompt = f"{briefing.instructions}\n\n{briefing.prompt}\n"
        argv = [word.replace(PROMPT_PLACEHOLDER, prompt) for word in self._command]
        with self._started(argv, prompt) as (server, output):
            stdout = bytearray()
            stopped = self._serve(server, output, tool, stdout)
            code, log = _exit_code(output.stderr_text())
        log = self._in_logs.text(log)
        answer = self._in_answers.text(stdout.decode(errors="replace")).strip() or None
        if stopped:
            ending, log = stopped, f"{log}\n{self._in_logs.text(answer or '')}"  # it is no answer
        elif code is None:
            self._backend.check_engine()
            ending = Ending("killed", "its container was killed")
        elif code - 128 in (signal.SIGKILL, signal.SIGTERM):
            ending = Ending("killed", f"it was ended by signal {code - 128}; see container.memory")
        elif code == os.EX_TEMPFAIL:
            ending = Ending("endpoint_error", f"it exited with {code}, for a passing fault")
        elif code:
            ending = Ending("crashed", f"it exited with {code}", answer)
        elif answer:
            ending = Ending("answered", None, answer)
        else:
            ending = Ending("no_answer", "it printed nothing")
        return ending._replace(log=log.strip()[-_KEPT_LOG_CHARACTERS:] or None)

    def _serve(
        self, server: socket.socket, output: Attachment, tool: ShellTool, stdout: bytearray
    ) -> Ending | None:
        """Serve the agent until it ends, or say why it must be stopped."""
        frames = 0
        while not tool.is_ignored:
            if (seconds := tool.seconds_left) <= 0:
                return OUT_OF_TIME
            ready = select.select([output.fileno(), server.fileno()], [], [], seconds)[0]
            if server.fileno() in ready:
                serve_one(server, tool, self.redactor)
            if output.fileno() in ready:
                if (chunk := output.read()) is None:
                    return None
                stdout += chunk
                frames += 1
                flooded = frames % 256 == 0 and len(output.stderr_text()) > _MOST_LOG_CHARACTERS
                if flooded or len(stdout) > _MOST_ANSWER_BYTES:
                    return Ending("crashed", "it flooded its output, and was stopped")
        return IGNORED_REFUSAL

    @contextmanager
    def _started(
        self, argv: Sequence[str], prompt: str
    ) -> Iterator[tuple[socket.socket, Attachment]]:
        with self._backend.scratch() as scratch:  # private, so no other user reaches the socket
            given = _stage(scratch / "given", prompt)
            with (
                listening(given) as server,
                self._backend.attached(
                    f"trufflebench-agent-{scratch.name}",
                    self._image_id,
                    self._limits,
                    entrypoint=["/bin/sh", f"{_INSIDE}/launch"],
                    command=list(argv),
                    environment=self._environment,
                    mounts=[bind(Mount(given, _INSIDE))],
                    network_mode=self._config.network,
                ) as output,
            ):
                yield server, output


def _stage(given: Path, prompt: str) -> Path:
    scripts = Path(__file__).with_name("scripts")
    (given / "bin").mkdir(parents=True)
    shutil.copyfile(scripts / "launch", given / "launch")
    shutil.copyfile(scripts / "run", given / "bin/run").chmod(0o755)
    (given / "prompt.txt").write_text(prompt, encoding="utf-8")
    make_world_readable(given)
    return given


def _exit_code(stderr: str) -> tuple[int | None, str]:
    """The code that scripts/launch reported, and the rest."""
    codes = _LAST_LINE.findall(stderr)
    return (int(codes[-1]) if codes else None), _LAST_LINE.sub("", stderr)


@contextmanager
def listening(directory: Path) -> Iterator[socket.socket]:
    """The controller's end of the `run` command. scripts/run describes the exchange."""
    with socket.socket(socket.AF_UNIX) as server:
        with opened(directory) as descriptor:  # a socket's own path holds only 107 bytes
            server.bind(f"/proc/self/fd/{descriptor}/{SOCKET_NAME}")
        (directory / SOCKET_NAME).chmod(0o666)  # the image chooses its own user
        server.listen(128)
        yield server


def serve_one(server: socket.socket, tool: ShellTool, redactor: Redactor) -> None:
    """Parallel callers wait their turn. One that hangs up early is charged all the same."""
    client, _ = server.accept()
    with client:
        client.settimeout(_CLIENT_SECONDS)
        try:
            with client.makefile("rb") as request:
                command = request.read(_MOST_COMMAND_BYTES).decode(errors="replace")
        except OSError:
            return
        call = tool.run(redactor.text(command))
        stdout = call.stdout.encode()
        stderr = "\n".join(filter(None, [call.stderr, call.notice and f"run: {call.notice}\n"]))
        with suppress(OSError):
            client.sendall(f"{call.exit_code} {len(stdout)}\n".encode() + stdout + stderr.encode())
