"""A server on the loopback address that hands out the files of the working folder, also as the Hub does."""

import hashlib
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from huggingface_hub import constants


@contextmanager
def serving(monkeypatch):
    """Yield its address, and the list of the paths that it is asked for. The repository you/NAME is the folder NAME."""
    asked, root = [], Path.cwd()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            path = root / re.sub(r"^/(you/([^/]+/)resolve/[^/]+/)?", r"\2", self.path.partition("?")[0])
            content = path.read_bytes() if path.is_file() else b""
            self.send_response(200 if path.is_file() else 404)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
            self.send_header("X-Repo-Commit", "a" * 40)
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    address = f"http://127.0.0.1:{server.server_port}"
    for name, value in {"ZOO_OFFLINE": "0", "no_proxy": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
    settings = {"ENDPOINT": address, "HF_HUB_CACHE": str(root / "hub"), "HF_HUB_DISABLE_TELEMETRY": True}
    settings["HUGGINGFACE_CO_URL_TEMPLATE"] = address + "/{repo_id}/resolve/{revision}/{filename}"
    for name, value in (settings | {"HF_HUB_OFFLINE": False, "HF_HUB_DISABLE_IMPLICIT_TOKEN": True}).items():
        monkeypatch.setattr(constants, name, value)
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    try:
        yield address, asked
    finally:
        server.shutdown()
        server.server_close()
