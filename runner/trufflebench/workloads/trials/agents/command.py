"""An agent program, in a container that has a network and nothing of the benchmark."""

import os
import re
import select
import shutil
import signal
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from trufflebench.sandbox.container import Attachment, DockerBackend, bind, start_advice
from trufflebench.sandbox.interface import ContainerConfig, Mount
from trufflebench.sources.no_proxy import no_proxy_variables
from trufflebench.sources.tree import make_world_readable
from trufflebench.support.errors import ArmError, InputError
from trufflebench.workloads.trials.agents.check import check_by_a_call
from trufflebench.workloads.trials.agents.interface import (
    IGNORED_REFUSAL,
    OUT_OF_TIME,
    Briefing,
    Ending,
    Tool,
)
from trufflebench.workloads.trials.agents.output import EventOutput, TextOutput
from trufflebench.workloads.trials.agents.program import INSIDE, Program
from trufflebench.workloads.trials.agents.secrets import (
    DISTINCTIVE_LENGTH,
    Redactor,
    keys_in,
    read_secret,
    written_keys,
)
from trufflebench.workloads.trials.options import AgentConfig
from trufflebench.workloads.trials.sockets import Answer, answer_one, listening
from trufflebench.workloads.trials.summary import AgentRecord

PROMPT_PLACEHOLDER = "{prompt}"

_ON_EVERY_PATH = "/usr/local/bin/run"  # a login shell sets its own PATH
_WAKE_SECONDS = 0.25
_LAST_LINE = re.compile(r"\ntrufflebench: exit code (\d+)\n")
_MOST_ANSWER_BYTES = 1 << 20
_MOST_LOG_CHARACTERS = 32 << 20
_KEPT_LOG_CHARACTERS = 20_000
_CHECK_SECONDS = 60
_CHECK = """\
command -v python3 || command -v node || command -v perl ||
    { echo "has none of python3, node and perl, and the run command needs one" >&2; exit 1; }
command -v "$1" || { echo "has no command $1" >&2; exit 1; }"""

SOCKET_NAME = "tool"

_MOST_COMMAND_BYTES = 1 << 18  # more than one argument can hold, so a longer one cannot start


class CommandAgent:
    def __init__(
        self, config: AgentConfig, program: Program, limits: ContainerConfig, backend: DockerBackend
    ) -> None:
        self._config, self._program, self.phrasing = config, program, program.phrasing
        self._limits, self._backend = limits, backend
        secrets = {name: read_secret(name) for name in config.secret_variables}
        keys = [*secrets.values(), *keys_in(secrets), *written_keys(config)]
        self.redactor = Redactor(keys)
        # An ordinary value struck from commands, their output or the answer would change figures.
        assignments = [f"{name}={value}" for name, value in config.environment.items()]
        values = (it for it in config.environment.values() if len(it) >= DISTINCTIVE_LENGTH)
        self._in_answers = Redactor([*keys, *assignments])
        self._in_logs = Redactor([*keys, *assignments, *values])
        self._environment = {**program.environment, **config.environment, **secrets}
        whole = {**program.image_variables, **self._environment}
        if any(re.fullmatch("(https?|all)_proxy", name.lower()) for name in whole):
            self._environment |= no_proxy_variables(whole)
        efforts = (it for key, it in config.parameters.items() if key.endswith("reasoning_effort"))
        self.record = AgentRecord(
            kind=config.kind,
            model=config.model,
            reasoning_effort=next(map(str, efforts), None),
            image_id=program.image_id,
            version=program.version,
            prices=config.prices,
        )

    def check(self) -> None:
        advice = "Check that its model can call tools, and its settings."
        if self._config.kind == "command":
            self._check_image()
            advice = (
                "It must be allowed to start `run`, so switch off its own sandbox and approvals."
            )
        try:
            check_by_a_call(self, advice, to_the_end=self._program.prints_events)
        except ArmError as error:
            raise InputError(self._in_logs.text(f"the agent failed its check: {error}")) from None

    def _check_image(self) -> None:
        name = f"the image {self._config.image}"
        try:
            argv = ["/bin/sh", "-c", _CHECK, "sh", self._program.command[0]]
            with self._started(argv, {"stdin": b""}) as (_, output):
                while select.select([output], [], [], _CHECK_SECONDS)[0]:
                    if output.read() is None:
                        break
                code, log = _exit_code(output.stderr_text())
        except ArmError as error:
            advice = " It needs /bin/sh, and the network must exist."
            if start_advice(self._backend.engine, str(error)):  # the error already includes it
                advice = ""
            raise InputError(self._in_logs.text(f"{name}: {error}{advice}")) from None
        if code != 0:
            said = self._in_logs.text(log).strip()[-300:] or "ran no shell"
            advice = start_advice(self._backend.engine, said) if code is None else ""
            message = f"{name} {said}. {advice or 'Add that, or name another.'}"
            raise InputError(self._in_logs.text(message))

    def solve(self, briefing: Briefing, tool: Tool) -> Ending:
        prompt, command = f"{briefing.instructions}\n\n{briefing.prompt}\n", self._program.command
        argv = [word.replace(PROMPT_PLACEHOLDER, prompt) for word in command]
        # A program that is given both joins them, and the model would get the prompt twice.
        has_prompt = argv != command or any(f"{INSIDE}/prompt.txt" in word for word in command)
        files = {"prompt.txt": prompt.encode(), "stdin": b"" if has_prompt else prompt.encode()}
        redact = self._in_answers.text
        printed = EventOutput(redact, tool) if self._program.prints_events else TextOutput(redact)
        with self._started(argv, files | self._program.files(tool.root)) as (server, output):
            stopped = self._serve(server, output, tool, printed)
            code, log = _exit_code(output.stderr_text())
        own, answer = printed.ending(), printed.answer
        log = self._in_logs.text(f"{printed.stray_text}\n{log}")
        if stopped:
            ending, log = stopped, f"{log}\n{self._in_logs.text(answer or '')}"  # only logged
        elif code is None:
            self._backend.check_engine()
            ending = Ending("killed", "its container was killed")
        elif code - 128 in (signal.SIGKILL, signal.SIGTERM):
            ending = Ending("killed", f"it was ended by signal {code - 128}; see container.memory")
        elif code == os.EX_TEMPFAIL:
            ending = Ending(
                "endpoint_error", f"it exited with {code}, which means a temporary fault"
            )
        elif code and not printed.has_failed:
            ending = Ending("crashed", f"it exited with {code}", answer)
        else:
            ending = own
        return ending._replace(log=log.strip()[-_KEPT_LOG_CHARACTERS:] or None)

    def _serve(
        self, server: socket.socket, output: Attachment, tool: Tool, printed: TextOutput
    ) -> Ending | None:
        """Serve the agent until it ends, or say why it must be stopped."""
        frames = 0
        while not tool.is_ignored:
            if outage := printed.keep_time():
                return outage
            if (seconds := tool.seconds_left) <= 0:
                return OUT_OF_TIME
            streams = [output.fileno(), server.fileno()]
            ready = select.select(streams, [], [], min(seconds, _WAKE_SECONDS))[0]
            if output.fileno() in ready:
                if (chunk := output.read()) is None:
                    return None
                printed.add(chunk)
                frames += 1
                flooded = frames % 256 == 0 and len(output.stderr_text()) > _MOST_LOG_CHARACTERS
                if flooded or printed.size > _MOST_ANSWER_BYTES:
                    return Ending("crashed", "it flooded its output, and was stopped")
            if server.fileno() in ready:
                printed.note_progress()
                serve_one(server, tool, self.redactor)
                printed.note_progress()
        return IGNORED_REFUSAL

    @contextmanager
    def _started(
        self, argv: Sequence[str], files: Mapping[str, bytes]
    ) -> Iterator[tuple[socket.socket, Attachment]]:
        with self._backend.scratch() as scratch:  # private, so no other user reaches the socket
            given = _stage(scratch / "given", files)
            with (
                listening(given / SOCKET_NAME) as server,
                self._backend.attached(
                    f"trufflebench-agent-{scratch.name}",
                    self._program.image_id,
                    self._limits,
                    entrypoint=["/bin/sh", f"{INSIDE}/launch"],
                    command=list(argv),
                    environment=self._environment,
                    mounts=[
                        bind(Mount(given, INSIDE)),
                        bind(Mount(given / "bin/run", _ON_EVERY_PATH)),
                    ],
                    network_mode=self._program.network,
                ) as output,
            ):
                yield server, output


def _stage(given: Path, files: Mapping[str, bytes]) -> Path:
    scripts = Path(__file__).with_name("scripts")
    (given / "bin").mkdir(parents=True)
    shutil.copyfile(scripts / "launch", given / "launch")
    shutil.copyfile(scripts / "run", given / "bin/run").chmod(0o755)
    for name, content in files.items():
        (given / name).write_bytes(content)
    make_world_readable(given)
    return given


def _exit_code(stderr: str) -> tuple[int | None, str]:
    """The code that scripts/launch reported, and the rest."""
    codes = _LAST_LINE.findall(stderr)
    return (int(codes[-1]) if codes else None), _LAST_LINE.sub("", stderr)


def serve_one(server: socket.socket, tool: Tool, redactor: Redactor) -> None:
    """Parallel callers wait their turn. One that hangs up early is charged all the same."""

    def answer(request: bytes) -> Answer:
        call = tool.run(redactor.text(request.decode(errors="replace")))
        stderr = "\n".join(filter(None, [call.stderr, call.notice and f"run: {call.notice}\n"]))
        return call.exit_code, call.stdout.encode(), stderr.encode()

    answer_one(server, _MOST_COMMAND_BYTES, answer)
