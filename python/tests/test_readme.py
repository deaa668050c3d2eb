import json
import os
import shutil

import httpx
import pytest
from harness import (
    API_KEY,
    PATIENCE,
    WEBHOOK_SECRET,
    Process,
    listens,
    missing,
    reserve_port,
    wait_for,
)
from manual import edited, reader_env, shell, snippet
from shop_model import ShopModel
from websockets.sync.client import connect

import lastword


@pytest.fixture
def browser(start, cleanup, tmp_path):
    """browser(script) gives a script's value in a tab of Chromium, or None if it throws."""
    if not (chromium := shutil.which(os.environ.get("CHROMIUM", "chromium"))):
        missing("chromium")
    port = reserve_port()
    options = ["--headless", "--no-sandbox", "--disable-background-networking", "--no-first-run"]
    options += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
    options += [f"--remote-debugging-port={port}", f"--user-data-dir={tmp_path}/profile"]
    start(Process([chromium, *options, "about:blank"], port=port))
    tab = httpx.put(f"http://127.0.0.1:{port}/json/new", timeout=PATIENCE).json()
    socket = cleanup.enter_context(connect(tab["webSocketDebuggerUrl"], open_timeout=PATIENCE))

    def evaluate(script):
        request = {"id": 1, "method": "Runtime.evaluate", "params": {"expression": script}}
        socket.send(json.dumps(request))
        answer = json.loads(socket.recv(PATIENCE))
        return answer.get("result", {}).get("result", {}).get("value")

    return evaluate


def test_the_chat_goes_on_after_a_reload(binary, serve, start, browser, tmp_path):
    model, port, app_port = ShopModel(), reserve_port(), reserve_port()
    model.may_send = lambda prompt, step, index: index < 3
    (tmp_path / "app.py").write_text(snippet("python/README.md", "FastAPI()"))
    page = snippet("python/README.md", "<script")
    (tmp_path / "index.html").write_text(edited(page, {"8080": port}))
    commands = snippet("python/README.md", "uvicorn app:app")
    commands = edited(commands, {"8000": app_port, "http://127.0.0.1:11434": serve(model.app)})
    start(shell(commands, reader_env(binary, tmp_path, port), tmp_path, app_port))
    wait_for(lambda: listens(port), "the gateway")

    def shows(text):
        wait_for(lambda: browser("!window.old && chat.textContent") == text, text)

    browser(f"location = 'http://127.0.0.1:{app_port}'")
    wait_for(lambda: browser("!!form.onsubmit"), "the page")
    browser("text.value = 'hello'; form.requestSubmit()")
    shows("user: hello\nassistant: I was")
    browser("window.old = true; location.reload()")
    shows("user: hello\nassistant: I was")
    model.may_send = lambda *_: True
    whole = "user: hello\nassistant: I was given 1 messages."
    shows(whole)
    browser("text.value = 'again'; form.requestSubmit()")
    shows(whole + "\nuser: again\nassistant: I was given 3 messages.")
    assert len(model.calls) == 2


@pytest.mark.parametrize("approved, text", [(True, "They are gone."), (False, "I kept them.")])
def test_the_approval(gateway, serve, monkeypatch, approved, text):
    deleted = []
    names = {"lastword": lastword, "delete_drafts": deleted.append}
    exec(snippet("python/README.md", "def tidy"), names)  # noqa: S102
    node = gateway(agent_url=serve(names["tidy"]))
    monkeypatch.setenv("LASTWORD_URL", node.url)
    monkeypatch.setenv("LASTWORD_WEBHOOK_SECRETS", WEBHOOK_SECRET)
    token = lastword.Client(credential=API_KEY).mint("ada", ["s"])["token"]
    with lastword.Client(credential=token) as ada:
        ada.send("s", "tidy up")
        [asked] = wait_for(lambda: node.events("s", "approval.requested"), "the question")
        ada.approve("s", asked["approval_id"], approved)
    wait_for(lambda: node.endings("s"), "the ending")
    assert (node.messages("s")[-1]["text"], deleted) == (text, ["ada"] * approved)


def test_the_client(gateway, monkeypatch, capsys):
    monkeypatch.setenv("LASTWORD_URL", gateway().url)
    monkeypatch.setenv("LASTWORD_API_KEY", API_KEY)
    exec(snippet("python/README.md", "gateway.lease"), {"lastword": lastword})  # noqa: S102
    assert capsys.readouterr().out.split() == ["turn.started", "assistant.delta", "turn.completed"]
