"""trufflepig's own `semantic-check`, which holds the card's vectors to those of the CPU."""

import os

from trufflebench.subjects.trufflepig.client import Client
from trufflebench.subjects.trufflepig.replies import SemanticCheck, describe_failure, read_reply
from trufflebench.support.errors import ArmError


def check_cuda_vectors(client: Client) -> None:
    """No check is recorded for a build that cannot make one."""
    settings = client.layout.inference
    assert settings
    assert settings.model_dir
    # It reads no inference file, and takes its card by number.
    variables = {
        "CUDA_VISIBLE_DEVICES": settings.gpu_uuid or "",
        "ORT_DYLIB_PATH": settings.runtime_library or "",
    }
    if settings.cuda_preload_library:
        inherited = client.sandbox.environment.get("LD_LIBRARY_PATH")
        folders = (os.path.dirname(settings.cuda_preload_library), inherited)
        variables["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
    call = client.standalone(
        "semantic-check",
        (settings.model_dir, "cuda", "0"),
        variables,
        timeout=max(client.setup.warmup_seconds, client.setup.timeouts.call_seconds),
    )
    _, reply = read_reply(call, SemanticCheck)
    # Older builds pass over `cuda 0`, and check the CPU.
    if (reply and reply.provider == "CPU") or b"unknown_command" in call.stdout + call.stderr:
        return
    passed = reply is not None and (reply.status, reply.provider) == ("passed", "CUDA")
    detail = f"the vectors made on {settings.gpu_uuid} agree with the CPU's"
    client.journal.check(
        "semantic-check", passed, detail if passed else describe_failure(call), otherwise=ArmError
    )
