"""A mock of an OpenAI-compatible server, on loopback."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def build_completion(text, finish_reason="stop", token_count=3):
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": text}}
    return {"choices": [choice], "usage": {"completion_tokens": token_count}}


@contextmanager
def run_mock_server(reply, complete=lambda _: (404, {"error": "no such endpoint"})):
    """Yield the URL and the list of chat requests. `reply(body)` returns a text, or a status and a JSON value.

    `complete(body)` answers every other endpoint.
    """
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if is_chat := self.path.endswith("/chat/completions"):
                requests.append(body | {"headers": str(self.headers)})
            response = reply(body) if is_chat else complete(body)
            status, value = (200, build_completion(response)) if isinstance(response, str) else response
            with suppress(OSError):
                self.send_response(status)
                self.send_header("content-type", "application/json")
                self.send_header("retry-after-ms", "1")
                self.end_headers()
                self.wfile.write(json.dumps(value).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            server.shutdown()


def get_prompt(body):
    return body["messages"][0]["content"]
