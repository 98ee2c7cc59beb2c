"""A model that has a coding agent run `sh task.sh`, and then says that it is done.

    model.py PORT LOG

It speaks the streaming APIs of Anthropic, OpenAI and Google, and appends each request to the log.
"""

import http.server
import json
import sys

COMMAND = "sh task.sh"


def anthropic(request, acts):
    shell = [tool["name"] for tool in request.get("tools", []) if tool["name"].lower() == "bash"]
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "all done"}
    if acts and shell:
        block = {"type": "tool_use", "id": "toolu_1", "name": shell[0], "input": {}}
        delta = {"type": "input_json_delta",
                 "partial_json": json.dumps({"command": COMMAND, "description": "the task"})}
    usage = {"input_tokens": 1, "output_tokens": 1}
    return [
        {"type": "message_start", "message": {"id": "msg_1", "type": "message", "content": [],
                                              "role": "assistant", "model": "m", "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "usage": usage,
         "delta": {"stop_reason": "tool_use" if "name" in block else "end_turn"}},
        {"type": "message_stop"}]


def openai(request, acts):
    item = {"type": "message", "role": "assistant", "id": "msg_1",
            "content": [{"type": "output_text", "text": "all done"}]}
    if acts:
        item = {"type": "function_call", "call_id": "call_1", "name": "exec_command",
                "arguments": json.dumps({"cmd": COMMAND, "login": False, "yield_time_ms": 30000})}
    return [{"type": "response.created", "response": {"id": "resp_1"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "resp_1"}}]


def google(request, acts):
    part = {"text": "all done"}
    if acts and request.get("tools"):
        part = {"functionCall": {"name": "run_shell_command", "args": {"command": COMMAND}}}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]},
                             "finishReason": "STOP"}]}]


class Model(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        with open(sys.argv[2], "a") as log:
            print(body.replace("\n", " "), file=log)
        acts = not any(f'"{mark}"' in body
                       for mark in ("tool_result", "function_call_output", "functionResponse"))
        speak = anthropic if "/messages" in self.path else (
            openai if "/responses" in self.path else google)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in speak(json.loads(body), acts):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())


http.server.ThreadingHTTPServer(("", int(sys.argv[1])), Model).serve_forever()
