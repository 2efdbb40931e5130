"""A web server on loopback that also answers as the Hugging Face Hub does."""

import base64
import hashlib
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "c0ffee" + "0" * 34
TOKEN = "hf_test"
_LOGIN = f"Basic {base64.b64encode(b'ann:p@ss').decode()}"


class FileServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.moved, self.requests = {}, {}, []
        self.status_of_missing = 404
        self.private, self.cut_off, self.endless = set(), set(), set()
        self.dripping = {}  # by path, the bytes that come before the drip
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def publish(self, repository, folder):
        for file in filter(lambda each: each.is_file(), folder.rglob("*")):
            name = file.relative_to(folder).as_posix()
            self.files[f"/{repository}/resolve/{COMMIT}/{name}"] = file.read_bytes()
        return f"{self.url}/{repository}/resolve/{COMMIT}"

    def handle_error(self, *_):
        """A client that stops at its size limit hangs up."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, unquote(urlsplit(self.path).path)
        server.requests.append(path)
        allowed = self.headers["Authorization"] in (f"Bearer {TOKEN}", _LOGIN)
        if any(name in path for name in server.private) and not allowed:
            return self._send(401, b"")
        if path in server.dripping:
            self.wfile.write(server.dripping[path])
            while True:
                self.wfile.write(b"x")
                time.sleep(0.02)
        if path in server.moved:
            return self._send(302, b"", {"Location": server.moved[path]})
        if asked := re.fullmatch(r"/api/models/([^/]+/[^/]+)(?:/revision/(.+))?", path):
            return self._describe(*asked.groups())
        if path not in server.files:
            return self._send(server.status_of_missing, b"")
        content, name = server.files[path], path.rpartition("/")[2]
        if name in server.endless and self.command == "GET":
            self.send_response(200)
            self.end_headers()
            while True:
                self.wfile.write(bytes(1 << 20))
        headers = {"ETag": hashlib.sha256(content).hexdigest(), "X-Repo-Commit": COMMIT}
        return self._send(200, content, headers, cut=name in server.cut_off)

    do_HEAD = do_GET

    def _describe(self, repository, revision):
        prefix = f"/{repository}/resolve/{COMMIT}/"
        names = [path.removeprefix(prefix) for path in self.server.files if path.startswith(prefix)]
        if not names:
            return self._send(404, b"", {"X-Error-Code": "RepoNotFound"})
        if revision not in (None, "main", "v1", COMMIT):
            return self._send(404, b"", {"X-Error-Code": "RevisionNotFound"})
        info = {"id": repository, "sha": COMMIT, "siblings": [{"rfilename": n} for n in names]}
        return self._send(200, json.dumps(info).encode())

    def _send(self, status, content, headers=None, cut=False):
        self.send_response(status)
        for key, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content[: len(content) // 2] if cut else content)

    def log_message(self, *_):
        pass
