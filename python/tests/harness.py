"""Real processes for the tests: gateway nodes, Redis, and Python programs."""

import asyncio
import contextlib
import os
import random
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path

import httpx
import pytest
import uvicorn

ROOT = Path(__file__).parents[2]
API_KEY = "python-tests-api-key-0123456789abcdef"
JWT_SECRET = "python-tests-jwt-secret-0123456789abcdef"
WEBHOOK_SECRET = "whsec_cHl0aG9uLXRlc3RzLXdlYmhvb2stc2VjcmV0"
PATIENCE = 120


def missing(what):
    """Skips a test as scripts/skips.sh does, or fails it with CI=true."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI=true allows no skips. Missing {what}")
    if skips := os.environ.get("TEST_SKIPS_FILE"):
        with open(skips, "a") as file:
            print(what, os.environ["PYTEST_CURRENT_TEST"].split()[0], sep="\t", file=file)
    pytest.skip(f"missing {what}")


def reserve_port():
    """Gives a free port that no other test is given. internal/testkit/ports says how."""
    for port in random.sample(range(10_100, 32_000), 1000):
        with socket.socket(type=socket.SOCK_DGRAM) as claim, socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            with contextlib.suppress(OSError):
                claim.bind(("127.0.0.1", port))
                probe.bind(("127.0.0.1", port))
                claim.detach()  # It stays open until this process ends.
                return port
    pytest.fail("no port is free")


def wait_for(condition, what):
    """Gives the condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return value


async def until(condition, what):
    """Is wait_for, for a test whose event loop must keep running."""
    return await asyncio.to_thread(wait_for, condition, what)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Process:
    """A program with its own process group. pytest shows its output if the test fails."""

    def __init__(self, command, env=None, cwd=None, port=None):
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("LASTWORD_", "OPENAI_", "ANTHROPIC_", "CELERY_"))
        }
        self.argv, self.cwd, self.port = command, cwd, port
        self.env = inherited | (env or {})
        self.popen = None

    def start(self):
        """Starts it, or starts it again, and waits for its port if it has one."""
        self.popen = subprocess.Popen(self.argv, env=self.env, cwd=self.cwd, start_new_session=True)
        if self.port:
            wait_for(lambda: self.popen.poll() is not None or listens(self.port), self.argv)
            assert self.popen.poll() is None, f"{self.argv} exited"

    def kill(self):
        """Is kill -9."""
        if self.popen and self.popen.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.popen.pid, signal.SIGKILL)
            self.popen.wait()


class Node(Process):
    """A gateway node. It keeps its address and its data when it is started again."""

    def __init__(self, binary, data_dir, settings):
        port = reserve_port()
        self.url = f"http://127.0.0.1:{port}"
        settings = {
            "listen": f"127.0.0.1:{port}",
            "data_dir": data_dir,
            "api_keys": API_KEY,
            "jwt_secrets": JWT_SECRET,
            "webhook_secrets": WEBHOOK_SECRET,
            "log_level": "warn",
        } | settings
        env = {f"LASTWORD_{name.upper()}": str(value) for name, value in settings.items()}
        super().__init__([binary, "serve"], env, port=port)
        self.http = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {API_KEY}", "Connection": "close"},
            timeout=PATIENCE,
        )

    def start(self):
        super().start()
        wait_for(lambda: self.http.get("/readyz").is_success, "the node to be ready")

    def give(self, session, **command):
        response = self.http.post(f"/v1/sessions/{session}/commands", json=command)
        return response.raise_for_status().json()

    def events(self, session, *types):
        """Gives the session's log, or its events of some types."""
        response = self.http.get(f"/v1/sessions/{session}/events", params={"limit": 10000})
        if response.status_code == 404:
            return []
        events = response.raise_for_status().json()["events"]
        return [event for event in events if not types or event["type"] in types]

    def endings(self, session):
        return self.events(session, "turn.completed", "turn.failed", "turn.cancelled")

    def messages(self, session):
        page = self.http.get(f"/v1/sessions/{session}/messages").raise_for_status().json()
        return [entry["message"] for entry in page["messages"]]


@contextlib.contextmanager
def serving(app):
    """Serves an ASGI app from a thread, and gives its URL."""
    config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        wait_for(lambda: server.started, "the app to start")
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join(PATIENCE)
