"""A stand-in for an OpenAI-compatible server, on loopback."""

import json
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

from tests.doubles.loopback import serving_http

USAGE = {"prompt_tokens": 100, "completion_tokens": 7}


def completion(message, finish_reason="stop", usage=USAGE):
    choice = {"message": {"role": "assistant", **message}, "finish_reason": finish_reason}
    return 200, {"choices": [choice], "usage": usage}


def says(text, **options):
    return completion({"content": text}, **options)


def function_call(arguments, name="run", id=None):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def runs(*commands):
    calls = [function_call(json.dumps({"command": command})) for command in commands]
    return completion({"tool_calls": calls}, "tool_calls")


def in_turn(*replies):
    """A policy that gives these replies, and then the last for ever."""
    left = list(replies)
    return lambda _: left.pop(0) if len(left) > 1 else left[0]


def passing_the_check(request):
    return runs("cat README") if len(request["messages"]) == 2 else says("truffle")


@contextmanager
def serving():
    """Set `policy` on it: from a request's body to (status, body, *headers).

    The task of an agent's check goes to `check_policy` instead.
    """
    endpoint = SimpleNamespace(policy=in_turn(says("ready")), requests=[], keys=[], headers=[])
    endpoint.check_policy = passing_the_check

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            endpoint.requests.append(request)
            endpoint.keys.append(self.headers["Authorization"])
            endpoint.headers.append(str(self.headers))
            is_check = "a check of your tool" in str(request)
            status, body, *headers = (endpoint.check_policy if is_check else endpoint.policy)(
                request
            )
            with suppress(OSError):  # the client has given up
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                for name, value in dict([("Retry-After", "0"), *headers]).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with serving_http(Handler) as server:
        endpoint.url = f"http://127.0.0.1:{server.server_port}/v1"
        yield endpoint
