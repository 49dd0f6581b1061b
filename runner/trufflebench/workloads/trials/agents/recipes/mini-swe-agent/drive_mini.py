"""Runs in the agent's container: mini-swe-agent's own loop, printing what it does as events."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import litellm
import openai
from minisweagent.agents.default import DefaultAgent
from minisweagent.config import get_config_from_spec
from minisweagent.environments.local import LocalEnvironment
from minisweagent.exceptions import Submitted
from minisweagent.models import get_model
from minisweagent.models.litellm_model import LitellmModel

_SUBMIT = re.compile(r"\s*echo\s+['\"]?COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT['\"]?\s*")
# LiteLLM turns each of these into "stop", so half a reply would pass for the answer.
_FAILED_FINISHES = ("error", "network_error", "abort", "insufficient_system_resource")
# Its own template cuts the middle out of a long output, whose lines would still count as seen.
_OBSERVATION = """\
{
  "returncode": {{ output.returncode }},
  "output": {{ output.output | tojson }}
}"""


def emit(type: str, **fields: Any) -> None:
    print(json.dumps({"type": type, **fields}), file=sys.__stdout__, flush=True)


def submit(answer: str) -> Any:
    return Submitted({"role": "exit", "content": answer, "extra": {"submission": answer}})


def _check_whole(response: Any) -> None:
    fault = "it has no choice"
    if response.choices:
        own = getattr(response.choices[0], "provider_specific_fields", None) or {}
        finish = str(own.get("native_finish_reason")).lower()
        fault = own.get("error") or (finish if finish in _FAILED_FINISHES else "")
    if fault:
        raise litellm.InternalServerError(f"it failed in mid-reply ({fault})", "", response.model)


class ReportingModel(LitellmModel):
    abort_exceptions = [*LitellmModel.abort_exceptions, litellm.BadRequestError]
    last_text = ""

    def _query(self, messages: list[dict[str, Any]], **options: Any) -> Any:
        try:
            response = super()._query(messages, **options)
            _check_whole(response)
        except openai.OpenAIError as error:  # which all of LiteLLM's are
            emit("retry", reason=str(error))
            raise
        self.last_text = response.choices[0].message.content or ""
        # After a user's message, a server may leave out the model's earlier reasoning.
        extends = messages[-1]["role"] == "tool"
        usage = response.model_dump().get("usage")
        emit("turn", text=self.last_text or None, usage=usage, extends=extends)
        return response

    def _parse_actions(self, response: Any) -> Any:
        """A reply without a call is the answer, where mini-swe-agent would ask for another."""
        [choice, *_] = response.choices
        if choice.finish_reason == "stop" and self.last_text and not choice.message.tool_calls:
            raise submit(self.last_text)
        return super()._parse_actions(response)


class BudgetedEnvironment(LocalEnvironment):
    def execute(self, action: dict[str, Any], *_: Any, **__: Any) -> dict[str, Any]:
        command = str(action["command"]).replace("\0", "")
        if _SUBMIT.fullmatch(command):  # its own way to finish, which must work with no calls left
            raise submit("")
        done = subprocess.run(
            ["/trufflebench/bin/run", command.encode(errors="replace")],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        text = done.stdout.decode(errors="replace")
        output = {"output": text, "returncode": done.returncode, "exception_info": ""}
        self._check_finished(output)
        return output


def main() -> None:
    settings = json.loads(Path("/trufflebench/settings.json").read_bytes())
    sys.stdout = sys.stderr  # the libraries print
    litellm.suppress_debug_info = True
    os.environ["MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT"] = str(settings["retries"] + 1)
    name, options = settings["model"], {"max_retries": 0}  # LiteLLM would retry in silence
    if settings["base_url"]:
        key = os.environ[settings["key_variable"]] if settings["key_variable"] else "none"
        name = f"openai/{name}"
        options |= {"api_base": settings["base_url"], "api_key": key}  # type: ignore[dict-item]
    defaults = get_config_from_spec("mini.yaml")
    config = defaults["model"] | {"model_class": "__main__.ReportingModel"}
    config["observation_template"] = _OBSERVATION
    config["model_kwargs"] |= options | settings["parameters"]
    model = get_model(name, config | {"cost_tracking": "ignore_errors"})
    # Its own template would tell the model to fix a bug.
    agent = DefaultAgent(
        model,
        BudgetedEnvironment(),
        system_template=defaults["agent"]["system_template"],
        instance_template="{{task}}",
        cost_limit=0,
    )
    try:
        ended = agent.run(sys.stdin.buffer.read().decode())
    except litellm.ContextWindowExceededError as error:
        emit("failure", outcome="token_limit", reason=str(error))
    except litellm.ContentPolicyViolationError as error:
        emit("failure", outcome="refused", reason=str(error))
    except openai.OpenAIError as error:
        emit("failure", outcome="endpoint_error", reason=str(error))
    else:
        if ended.get("exit_status") == "RepeatedFormatError":
            emit(
                "failure", outcome="no_answer", reason="its replies were malformed, again and again"
            )
        else:
            emit("answer", text=ended["submission"].strip() or model.last_text)


if __name__ == "__main__":
    main()
