import contextlib
import os
import shutil
import subprocess

import pytest
from fastapi import FastAPI
from harness import ROOT, WEBHOOK_SECRET, Node, Process, missing, reserve_port, serving

import lastword

# No SDK under test may report to its makers.
os.environ |= {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false"}


@pytest.fixture(scope="session")
def binary(tmp_path_factory):
    """The gateway: $LASTWORD_BINARY, or else built from this checkout."""
    if built := os.environ.get("LASTWORD_BINARY"):
        return os.path.abspath(built)
    if not shutil.which("go"):
        missing("go")
    path = tmp_path_factory.mktemp("binary") / "lastword"
    subprocess.run(["go", "build", "-o", path, "./cmd/lastword"], cwd=ROOT, check=True)
    return str(path)


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def start(cleanup):
    """start(process) runs a Process until the test ends."""

    def start(process):
        cleanup.callback(process.kill)
        process.start()
        return process

    return start


@pytest.fixture
def serve(cleanup):
    """serve(app) serves an ASGI app until the test ends, and gives its URL."""
    return lambda app: cleanup.enter_context(serving(app))


@pytest.fixture
def gateway(binary, start, cleanup, tmp_path_factory):
    """gateway(agent_url=…) starts a Node with those settings, by default on the embedded store."""

    def gateway(**settings):
        node = Node(binary, tmp_path_factory.mktemp("data"), settings)
        cleanup.callback(node.http.close)
        return start(node)

    return gateway


@pytest.fixture
def redis(start, tmp_path):
    """The URL of a new Redis, for gateway(store=redis)."""
    if not shutil.which("redis-server"):
        missing("redis-server")
    port = reserve_port()
    options = ["--port", str(port), "--bind", "127.0.0.1", "--save", "", "--loglevel", "warning"]
    start(Process(["redis-server", *options], cwd=tmp_path, port=port))
    return f"redis://127.0.0.1:{port}"


@pytest.fixture
def host(gateway, serve):
    """host(function) gives a Node whose agent is that function, mounted in FastAPI.

    With `jobs`, a list, the agent only queues its jobs there. It is the node's `agent`.
    """

    def host(function, options=None, jobs=None, lease_ms=600_000, **settings):
        api = FastAPI()
        agent_url = serve(api) + "/agent/"
        node = gateway(agent_url=agent_url, **settings)
        options = {"url": node.url, "secret": WEBHOOK_SECRET} | (options or {})
        node.agent, node.agent_url = lastword.agent(**options)(function), agent_url
        queued = jobs is not None and node.agent.queued(jobs.append, lease_ms=lease_ms)
        api.mount("/agent", queued or node.agent)
        return node

    return host
