"""trufflepig's own `semantic-check`, which compares the card's vectors with the CPU's."""

import os
from dataclasses import replace

from trufflebench.subjects.failures import describe_failure
from trufflebench.subjects.trufflepig.control import CONTROL_BUDGET, Control
from trufflebench.subjects.trufflepig.replies import SemanticCheck, read_reply
from trufflebench.support.errors import ArmError


def check_cuda_vectors(control: Control) -> None:
    """No check is recorded for a build that cannot make one."""
    settings = control.inference
    assert settings
    assert settings.model_dir
    # `semantic-check` reads no inference file, and takes its card by number.
    variables = {
        "CUDA_VISIBLE_DEVICES": settings.gpu_uuid or "",
        "ORT_DYLIB_PATH": settings.runtime_library or "",
    }
    if settings.cuda_preload_library:
        inherited = control.client.sandbox.environment.get("LD_LIBRARY_PATH")
        folders = (os.path.dirname(settings.cuda_preload_library), inherited)
        variables["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
    client, layout, setup = control.client, control.layout, control.setup
    arguments, root = (settings.model_dir, "cuda", "0"), next(iter(layout.roots.values()))
    argv = [layout.binary, "--no-workspace", "--root", root, "--cache", layout.cache]
    argv += ["--budget", str(CONTROL_BUDGET), "semantic-check", *arguments]
    sandbox = replace(client.sandbox, environment={**client.sandbox.environment, **variables})
    ran = sandbox.run(argv, max(setup.warmup_seconds, setup.timeouts.call_seconds))
    call = client.record(ran, "semantic-check", " ".join(arguments), CONTROL_BUDGET)
    _, reply = read_reply(call, SemanticCheck)
    # Older builds ignore `cuda 0`, and check the CPU.
    if (reply and reply.provider == "CPU") or b"unknown_command" in call.stdout + call.stderr:
        return
    passed = reply is not None and (reply.status, reply.provider) == ("passed", "CUDA")
    detail = f"the vectors made on {settings.gpu_uuid} agree with the CPU's"
    client.journal.check(
        "semantic-check", passed, detail if passed else describe_failure(call), otherwise=ArmError
    )
