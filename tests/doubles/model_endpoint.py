"""A scripted model behind OpenAI's two APIs: streamed Responses, and Chat Completions.

It follows OpenAI's API reference, and refuses what real servers refuse: a wrong key, a result
with no call, and a call that comes back without its reasoning. It needs only the standard library,
so it can run in a container that has no network. Each request is printed as a line of JSON, with
the tokens that it was billed.

The model searches for the task's query, with `trufflepig` if it was told of that, reads one file,
and answers. Its first argument is a JSON table of faults:

    {"statuses": [429, 503]}   in place of the next replies to a task, once it has made one call
    {"statuses": ["filter"]}   likewise, a content filter's refusal
    {"halves": 1}              that many answers fail in mid-reply, with the status 200
    {"context": 600}           reads no more tokens than that, and does not say so
    {"usage": false}           counts no tokens
    {"commands": [...]}        runs these, in place of its own two
"""

import json
import re
import shlex
import sys
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-mock-0123456789abcdefghij"
PORT = 8080
ANSWER = "It's in the file that I read last."
CACHE_BLOCK_TOKENS = 128


class RefusalError(Exception):
    """Its arguments are the status, the error's code and its message."""


def next_command(prompt, calls, faults):
    if "cat README" in prompt:
        return None if calls else "cat README"
    query = shlex.quote(re.search("A search query to start from: (.*)", prompt)[1])
    search = f"trufflepig search {query}" if "`trufflepig`" in prompt else f"rg -l -e {query}"
    read = """sed -n '1,9p' "$(rg --files --sort path | head -n 1)" """
    return next(iter(faults.get("commands", [search, read])[calls:]), None)


def text_of(content):
    return content if isinstance(content, str) else "".join(it["text"] for it in content or ())


def read_chat(request):
    """The prompt, and each call's result."""
    messages = request["messages"]
    calling = [it for it in messages if it.get("tool_calls")]
    if not all(it.get("reasoning_content") for it in calling):
        raise RefusalError(400, "invalid_request_error", "reasoning_content must be passed back")
    results = [it for it in messages if it["role"] == "tool"]
    ids = [call["id"] for it in calling for call in it["tool_calls"]]
    if ids != [it["tool_call_id"] for it in results]:
        raise RefusalError(400, "invalid_request_error", "each tool call needs one tool message")
    told = [it for it in messages if it["role"] in ("system", "user")]
    return "\n".join(text_of(it["content"]) for it in told), [
        text_of(it["content"]) for it in results
    ]


def read_responses(request):
    items = request["input"]
    calls, results, thoughts = (
        [it for it in items if it.get("type", "").endswith(ending)]
        for ending in ("_call", "_call_output", "reasoning")
    )
    if [it["call_id"] for it in calls] != [it["call_id"] for it in results]:
        raise RefusalError(400, "invalid_request_error", "No tool output found for function call")
    if len(thoughts) < len(calls):
        raise RefusalError(400, "invalid_request_error", "a call lacks its 'reasoning' item")
    told = [it for it in items if it.get("role") == "user"]
    return "\n".join(text_of(it["content"]) for it in told), [
        text_of(it["output"]) for it in results
    ]


def tool_names(request):
    """Newer models are given their tools as an item of the input."""
    tools = [*request.get("tools", ())]
    for item in request.get("input", ()):
        tools += item.get("tools", ())
    tools += [inner for it in tools for inner in it.get("tools", ())]
    return [it.get("function", it).get("name", it["type"]) for it in tools]


def chat_reply(request, command, bill, is_whole):
    message = {"role": "assistant", "content": ANSWER, "reasoning_content": "Let me think."}
    if command:
        function = {"name": tool_names(request)[0], "arguments": json.dumps({"command": command})}
        call = {"id": new_id("call"), "type": "function", "function": function}
        message |= {"content": "I will look.", "tool_calls": [call]}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if command else "stop"}
    if not is_whole:
        choice |= {"message": message | {"content": ANSWER[:9]}, "finish_reason": "error"}
    reply = {"id": new_id("chatcmpl"), "object": "chat.completion", "created": 1}
    reply |= {"model": request["model"], "choices": [choice]}
    if bill:
        reply["usage"] = {
            "prompt_tokens": bill["input"],
            "completion_tokens": bill["output"],
            "total_tokens": bill["input"] + bill["output"],
            "prompt_tokens_details": {"cached_tokens": bill["cached"]},
            "completion_tokens_details": {"reasoning_tokens": bill["reasoning"]},
        }
    return "application/json", json.dumps(reply)


def responses_reply(request, command, bill, is_whole):
    content = [{"type": "output_text", "text": "I will look." if command else ANSWER}]
    items = [
        {"type": "reasoning", "id": new_id("rs"), "summary": [], "encrypted_content": "gAAAA"},
        {"type": "message", "id": new_id("msg"), "role": "assistant", "content": content},
    ]
    if command:
        arguments = json.dumps(command if isinstance(command, dict) else {"cmd": command})
        call = {"type": "function_call", "name": "exec_command", "arguments": arguments}
        if "exec_command" not in tool_names(request):  # such a model calls it from JavaScript
            script = f"text((await tools.exec_command({arguments})).output)"
            call = {"type": "custom_tool_call", "name": "exec", "input": script}
        items.append(call | {"call_id": new_id("call")})
    response = {"id": new_id("resp"), "object": "response", "model": request["model"]}
    usage = bill and {
        "input_tokens": bill["input"],
        "input_tokens_details": {"cached_tokens": bill["cached"]},
        "output_tokens": bill["output"],
        "output_tokens_details": {"reasoning_tokens": bill["reasoning"]},
        "total_tokens": bill["input"] + bill["output"],
    }
    done = response | {"status": "completed", "output": items, "usage": usage}
    events = [
        {"type": "response.created", "response": response | {"status": "in_progress"}},
        *(
            {"type": "response.output_item.done", "output_index": index, "item": item}
            for index, item in enumerate(items)
        ),
        {"type": "response.completed", "response": done},
    ]
    if not is_whole:
        error = {"code": "server_error", "message": "Please try again in 1s."}
        failed = response | {"status": "failed", "error": error}
        events[1:] = [{"type": "response.failed", "response": failed}]
    return "text/event-stream", "".join(
        f"event: {it['type']}\ndata: {json.dumps(it | {'sequence_number': number})}\n\n"
        for number, it in enumerate(events)
    )


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"


def refusal_of(status):
    if status == "filter":
        said = "Invalid prompt: your prompt was flagged as potentially violating our usage policy."
        return RefusalError(400, "invalid_prompt", said)
    if status == 400:
        said = "This model's maximum context length is 8192 tokens."
        return RefusalError(400, "context_length_exceeded", said)
    code = "rate_limit_exceeded" if status == 429 else "server_error"
    return RefusalError(status, code, "Please try again in 1s.")


ROUTES = {
    "/v1/chat/completions": (read_chat, chat_reply),
    "/v1/responses": (read_responses, responses_reply),
}


def handler(faults, log):
    statuses, halves = list(faults.get("statuses", ())), [True] * faults.get("halves", 0)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            entry = {"path": self.path, "status": 200}
            try:
                kind, reply = self.reply_to(body, entry)
            except RefusalError as refusal:
                entry["status"], code, message = refusal.args
                error = {"message": message, "type": code, "param": None, "code": code}
                kind, reply = "application/json", json.dumps({"error": error})
            log(entry)
            self.send_response(entry["status"])
            self.send_header("Content-Type", kind)
            self.send_header("Retry-After", "1")
            self.end_headers()
            self.wfile.write(reply.encode())

        do_GET = do_CONNECT = do_POST  # noqa: N815

        def reply_to(self, body, entry):
            if self.path not in ROUTES:
                raise RefusalError(404, "not_found", f"Invalid URL ({self.path})")
            if self.headers["Authorization"] != f"Bearer {KEY}":
                said = f"Incorrect API key provided: {self.headers['Authorization']}"
                raise RefusalError(401, "invalid_api_key", said)
            (read, reply), request = ROUTES[self.path], json.loads(body)
            prompt, results = read(request)
            is_check = "cat README" in prompt
            entry |= {"is_check": is_check, "prompt": prompt, "results": results}
            entry["tools"] = tool_names(request)
            if statuses and results and not is_check:
                raise refusal_of(statuses.pop(0))
            command = next_command(prompt, len(results), faults)
            if not command and halves and halves.pop():
                return reply(request, None, None, is_whole=False)
            tokens = min(len(body) // 4, faults.get("context", len(body)))
            thought = 11 + len(body) % 7
            cached = tokens // 2 // CACHE_BLOCK_TOKENS * CACHE_BLOCK_TOKENS if results else 0
            bill = {"input": tokens, "cached": cached, "output": thought + 23, "reasoning": thought}
            entry["bill"] = bill if faults.get("usage", True) else None
            return reply(request, command, entry["bill"], is_whole=True)

        def log_message(self, *_):
            pass

    return Handler


if __name__ == "__main__":
    serving = handler(json.loads(sys.argv[1]), lambda it: print(json.dumps(it), flush=True))
    with ThreadingHTTPServer(("127.0.0.1", PORT), serving) as server:
        print("{}", flush=True)
        server.serve_forever()
