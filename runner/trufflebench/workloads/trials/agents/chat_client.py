"""One OpenAI-compatible endpoint. Nothing that leaves this module holds its key."""

import json
import os
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import urlsplit

from trufflebench.sources.no_proxy import is_loopback
from trufflebench.support import progress
from trufflebench.support.documents import map_strings
from trufflebench.support.environment import changed_environment
from trufflebench.support.errors import InputError
from trufflebench.support.fields import Maybe, OpenTable, expand_variables
from trufflebench.workloads.trials.agents.secrets import Redactor, keys_in, read_secret
from trufflebench.workloads.trials.agents.usage import reported_usage
from trufflebench.workloads.trials.budget.clock import Clock
from trufflebench.workloads.trials.events import ModelUsage, Outcome, RequestedCall

Message = dict[str, Any]

_CHECK_SECONDS = 120  # a local server may have to load its model
_LONGEST_WAIT_SECONDS = 60
_LONGEST_ASKED_WAIT_SECONDS = 900  # a longer one is left to --resume
_CONNECT_SECONDS = 30
_TIMER_SLACK_SECONDS = 1
_TRANSIENT_STATUSES = (408, 409, 429)  # and all from 500
_FAILED_FINISHES = ("error", "abort", "insufficient_system_resource")
_TOO_LONG = re.compile(r"context[ _](length|size|window)|(context|prompt) is too long", re.I)
_FILTERED = ("content_filter", "content_policy_violation", "invalid_prompt")  # an error's codes


class EndpointError(Exception):
    """The endpoint gave no usable reply."""

    outcome: Outcome = "endpoint_error"  # of a trial that it ends


class EndpointTimeoutError(EndpointError):
    """The time that the caller allowed has passed."""


class ContextLimitError(EndpointError):
    """The conversation has outgrown the model's context."""

    outcome = "token_limit"


class FilteredError(EndpointError):
    """The endpoint's filter declined the conversation, as it would again."""

    outcome = "refused"


class _BrokenReplyError(Exception):
    """The status was 200, but no whole completion followed. Another try may give one."""


@dataclass(frozen=True)
class Endpoint:
    base_url: str  # ${VAR} expands
    model: str
    api_key_variable: str | None = None  # without one no key is sent, not even OPENAI_API_KEY
    parameters: Mapping[str, Any] = field(default_factory=dict)
    retries: int = 5


@dataclass(frozen=True)
class Completion:
    text: str | None
    calls: list[RequestedCall]
    refusal: str | None
    finish_reason: str | None
    usage: ModelUsage | None  # as reported, or None
    retries: int
    message: Message  # whole, since a reasoning model needs its own fields back


class _Message(OpenTable):
    content: Any = None
    refusal: Maybe[str] = None
    tool_calls: list[Any] | None = None


class _Choice(OpenTable):
    message: _Message
    finish_reason: Maybe[str] = None
    error: Any = None


class _Reply(OpenTable):
    choices: list[_Choice]
    usage: Any = None
    error: Any = None


class ChatClient:
    def __init__(self, endpoint: Endpoint) -> None:
        """Raises InputError for settings that cannot work. Sends nothing."""
        self.endpoint, self._url = endpoint, checked_url(endpoint.base_url)
        key = read_secret(endpoint.api_key_variable) if endpoint.api_key_variable else None
        if key and not (key.isascii() and key.isprintable()):
            raise InputError(
                f"{endpoint.api_key_variable} holds a character that no key has. Export it again."
            )
        self.redactor = Redactor([key] if key else [])
        # The model never sees the address or the parameters, so only errors can repeat them.
        written = keys_in([self._url, endpoint.parameters])
        self._in_errors = Redactor([*([key] if key else []), *written])
        with _only_named_settings(self._url):
            try:
                import openai
            except ImportError as error:
                raise InputError(
                    "a chat model needs the openai package. Install trufflebench[chat]."
                ) from error
            self._client = openai.OpenAI(base_url=self._url, api_key=key or "none", max_retries=0)

    def check(self, tools: Sequence[Message] = ()) -> None:
        """Raise InputError unless the model answers. Costs one short request."""
        try:
            greeting = [{"role": "user", "content": "Reply with the one word: ready"}]
            self.complete(greeting, tools, _CHECK_SECONDS, retry_connections=False)
        except EndpointError as error:
            raise InputError(
                f"{error}. Check that the server is up, and its address, model and key."
            ) from None

    def complete(
        self,
        messages: Sequence[Message],
        tools: Sequence[Message] = (),
        seconds: float = 600,
        *,
        retry_connections: bool = True,
        clock: Clock | None = None,
    ) -> Completion:
        """Retries rate limits and temporary faults. Raises EndpointError.

        Each try has `seconds`. `clock` is not charged for a failed try, or for the wait after it.
        """
        import openai

        request: dict[str, Any] = {"model": self.endpoint.model, "messages": messages}
        request |= {"tools": tools} if tools else {}
        clock, retries = clock or Clock(), 0
        started = clock.now()
        while True:
            wait: float = min(0.5 * 2**retries, _LONGEST_WAIT_SECONDS)
            try:
                return self._read(self._post(request, seconds), retries)
            except (openai.APITimeoutError, TimeoutError):
                if clock.now() - started >= seconds - _TIMER_SLACK_SECONDS:
                    raise self._too_late(seconds) from None
                fault, is_transient = "timed out, or this job was paused", retry_connections
            except _BrokenReplyError as error:
                fault, is_transient = str(error), True
            except openai.APIConnectionError as error:
                fault, is_transient = f"cannot be reached ({error.__cause__})", retry_connections
            except openai.APIStatusError as error:
                fault = f"answered {error.status_code} ({self._excerpt(error.response.text)})"
                is_transient = error.status_code in _TRANSIENT_STATUSES or error.status_code >= 500
                wait = _asked_wait(error.response.headers.get("retry-after"), wait)
                if own := _conversations_own(error.status_code, error.code, error.response.text):
                    raise own(self._of_endpoint(fault)) from None
            fault = self._of_endpoint(fault)
            if not is_transient or retries == self.endpoint.retries:
                raise EndpointError(fault)
            if wait > _LONGEST_ASKED_WAIT_SECONDS:
                raise EndpointError(f"{fault}, and asks for a wait of {wait:,.0f} s")
            progress.log.info("%s; trying again in %g s", fault, wait)
            time.sleep(wait)
            clock.set_back(started)
            retries += 1

    def _post(self, request: dict[str, Any], seconds: float) -> bytes:
        """The client's own timeout is for each read, so a trickle of bytes would outlast it."""
        import openai

        deadline, body = time.monotonic() + seconds, bytearray()
        timeout = openai.Timeout(max(0.001, seconds), connect=_CONNECT_SECONDS)
        with self._client.chat.completions.with_streaming_response.create(
            **request, extra_body=dict(self.endpoint.parameters), timeout=timeout
        ) as response:
            try:
                for chunk in response.iter_bytes():
                    body += chunk
                    if time.monotonic() >= deadline:
                        break
                else:
                    return bytes(body)
            except Exception as error:  # the HTTP library's own, which the client does not wrap
                if time.monotonic() < deadline:
                    raise _BrokenReplyError(f"broke off its reply ({error})") from None
        raise TimeoutError

    def _too_late(self, seconds: float) -> EndpointError:
        return EndpointTimeoutError(self._of_endpoint(f"gave no reply in {seconds:.0f} s"))

    def _of_endpoint(self, fault: str) -> str:
        return self._in_errors.text(f"{self._url} {fault}")

    def _read(self, body: bytes, retries: int) -> Completion:
        try:
            sent = map_strings(self.redactor.text, json.loads(body))
            reply = _Reply.model_validate(sent)
            choice = reply.choices[0]
        except (ValueError, IndexError, RecursionError):
            said = self._excerpt(body.decode(errors="replace"))
            raise _BrokenReplyError(f"sent no chat completion ({said})") from None
        if reply.error or choice.error or choice.finish_reason in _FAILED_FINISHES:
            said = self._excerpt(json.dumps(reply.error or choice.error or choice.finish_reason))
            raise _BrokenReplyError(f"failed in mid-reply ({said})")
        message = choice.message
        calls = [self._requested(call) for call in message.tool_calls or ()]
        text = _text_of(message.content)
        usage = reported_usage(reply.usage)
        whole = sent["choices"][0]["message"]
        return Completion(text, calls, message.refusal, choice.finish_reason, usage, retries, whole)

    def _requested(self, call: Any) -> RequestedCall:
        """Even a malformed call is kept, so that the model can be told what was wrong with it."""
        call = call if isinstance(call, dict) else {}
        function = call["function"] if isinstance(call.get("function"), dict) else {}
        parts = {"id": call.get("id"), **{key: function.get(key) for key in ("name", "arguments")}}
        return RequestedCall(
            **{
                key: self.redactor.text(it if isinstance(it, str) else json.dumps(it) if it else "")
                for key, it in parts.items()
            }
        )

    def _excerpt(self, body: str) -> str:
        return " ".join(self._in_errors.text(body).split())[:300] or "an empty body"


def _conversations_own(status: int, code: str | None, body: str) -> type[EndpointError] | None:
    """The error to raise, if the endpoint works and turned down this one conversation."""
    if status in (400, 413) and _TOO_LONG.search(body):
        return ContextLimitError
    return FilteredError if status == 400 and code in _FILTERED else None


def _only_named_settings(url: str) -> AbstractContextManager[None]:
    """Hide the variables that the library would otherwise read while a client is made.

    It would send OPENAI_ORG_ID, OPENAI_PROJECT_ID and OPENAI_CUSTOM_HEADERS to any endpoint. No
    argument turns off the last, and its next release may read more.
    """
    is_direct = is_loopback(url)
    hidden = (
        name
        for name in os.environ
        if name.startswith("OPENAI_") or (is_direct and name.lower().endswith("_proxy"))
    )
    return changed_environment(dict.fromkeys(hidden))


def checked_url(written: str) -> str:
    url = expand_variables(written)
    try:
        parts = urlsplit(url)
        is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_address = False
    if not (is_address and url.isprintable() and " " not in url):
        raise InputError("base_url is no web address. Write it as http://127.0.0.1:8080/v1.")
    if "@" in parts.netloc or parts.query:
        raise InputError(
            "base_url holds a login or a query, which would be recorded. Remove it, and name the "
            "key's variable in api_key_variable, or in secret_variables."
        )
    return url


def _asked_wait(header: str | None, otherwise: float) -> float:
    """The header holds seconds, or a date."""
    try:
        date = parsedate_tz(header or "")
        asked = mktime_tz(date) - time.time() if date else float(header or "")
    except (ValueError, OverflowError):
        return otherwise
    return asked if asked >= 0 else otherwise


def _text_of(content: Any) -> str | None:
    if isinstance(content, list):  # some servers answer in parts
        texts = (part.get("text") for part in content if isinstance(part, dict))
        return "".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else None
