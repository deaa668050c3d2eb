import asyncio
import collections
import importlib.util
import sys
import time

import pytest
from agents import OpenAIChatCompletionsModel
from agents_oracle import parts_of, run_alone
from harness import API_KEY, PATIENCE, ROOT, WEBHOOK_SECRET, Process, reserve_port, until, wait_for
from manual import edited, reader_env, shell, snippet
from openai import AsyncOpenAI
from shop_model import ShopModel

import lastword

EXAMPLE = ROOT / "examples/celery-agent"


@pytest.fixture
def model(serve):
    model = ShopModel()
    model.url = serve(model.app) + "/v1"
    return model


@pytest.fixture
def deploy(gateway, redis, model, start, tmp_path):
    """deploy(worker's options…) runs the example behind two nodes, and gives those."""

    def deploy(*options):
        port = reserve_port()
        nodes = [gateway(store=redis, agent_url=f"http://127.0.0.1:{port}") for _ in range(2)]
        env = {
            "OPENAI_BASE_URL": model.url,
            "OPENAI_MODEL": "shop",
            "OPENAI_API_KEY": "none",
            "REDIS_URL": redis + "/1",
            "LEDGER": str(tmp_path / "ledger"),
        }
        worker = [sys.executable, "-m", "celery", "-A", "support.celery", "worker", *options]
        start(Process(worker, env | {"LASTWORD_URL": ",".join(n.url for n in nodes)}, EXAMPLE))
        web = [sys.executable, "-m", "uvicorn", "support:app", "--port", str(port)]
        start(Process(web, env | {"LASTWORD_WEBHOOK_SECRETS": WEBHOOK_SECRET}, EXAMPLE, port))
        return nodes

    return deploy


async def answers_without_the_gateway(prompts, serve, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_MODEL", "shop")
    monkeypatch.setenv("LEDGER", str(tmp_path / "oracle's ledger"))
    spec = importlib.util.spec_from_file_location("support", EXAMPLE / "support.py")
    spec.loader.exec_module(example := importlib.util.module_from_spec(spec))
    async with AsyncOpenAI(base_url=serve(ShopModel().app) + "/v1", api_key="none") as provider:
        agent = example.support.clone(model=OpenAIChatCompletionsModel("shop", provider))
        return [parts_of(await run_alone(agent, prompt)) for prompt in prompts]


async def view(client, session, prompt, seen):
    """Is a user who asks, approves, and watches until the turn ends."""
    await client.send(session, prompt)
    async for update in client.follow(session):
        assert update.kind in ("events", "synced")
        for event in update.events:
            seen.append(event)
            if event["type"] == "approval.requested":
                await client.approve(session, event["approval_id"])
            if event["type"] in ("turn.completed", "turn.failed", "turn.cancelled"):
                return


def text_of(events):
    return "".join(event["text"] for event in events if event["type"] == "assistant.delta")


async def test_fifty_answers_outlive_every_node(deploy, model, serve, monkeypatch, tmp_path):
    nodes = deploy("--pool", "threads", "--concurrency", "64")
    prompts = [f"refund {n}" for n in range(50)]
    seen = {prompt: [] for prompt in prompts}
    # The model goes only this far, as (step, chunk), so every answer is open at every kill.
    limit = (0, 3)
    model.may_send = lambda prompt, step, index: (step, index) < limit

    def everyone_has(text):
        return until(lambda: all(text in text_of(events) for events in seen.values()), text)

    async def kill(*victims, then_allow):
        nonlocal limit
        limit = then_allow
        for node in victims:
            node.kill()
        for node in victims:
            await asyncio.to_thread(node.start)

    async with lastword.AsyncClient([node.url for node in nodes], API_KEY) as client:
        viewers = asyncio.gather(*(view(client, p.replace(" ", ":"), p, seen[p]) for p in prompts))
        await everyone_has("Let me")
        await kill(nodes[0], then_allow=(0, 6))
        await everyone_has("look at order")
        await kill(nodes[1], then_allow=(0, 9))
        await everyone_has("for you,")
        # This one comes while approvals are asked and given, and tools run.
        limit = (1, 3)
        await until(lambda: len(model.calls) > 55, "the first approvals")
        await kill(*nodes, then_allow=(1, 3))
        await everyone_has("The shop")
        await kill(*nodes, then_allow=(2, 0))
        await asyncio.wait_for(viewers, PATIENCE)

    expected = await answers_without_the_gateway(prompts, serve, monkeypatch, tmp_path)
    for prompt, parts in zip(prompts, expected):
        session, types = prompt.replace(" ", ":"), [event["type"] for event in seen[prompt]]
        assert types[-1] == "turn.completed"
        assert text_of(seen[prompt]) == "".join(p["text"] for p in parts if p["type"] == "text")
        assert not any("discard_from" in event for event in seen[prompt])
        assert types.count("tool.completed") == types.count("approval.requested") == 1
        assert nodes[0].messages(session)[-1]["parts"] == parts
        assert len(nodes[1].endings(session)) == 1
        assert model.steps(prompt) == [0, 1]
    refunds = (tmp_path / "ledger").read_text().split()
    assert collections.Counter(refunds) == {str(n): 1 for n in range(50)}


def test_stop_ends_the_model_call_of_a_forked_worker(deploy, model):
    node, _ = deploy("--pool", "prefork", "--concurrency", "1")
    model.may_send = lambda prompt, step, index: index < 3 or prompt == "hello"
    for n in range(5):
        session, prompt = f"s{n}", f"refund {n}"
        node.give(session, type="send", request_id="r", text=prompt)
        wait_for(lambda s=session: node.events(s, "assistant.delta"), "text")
        stopped_at = time.monotonic()
        node.give(session, type="cancel", request_id="c")
        dropped_at = wait_for(lambda p=prompt: model.dropped_at.get(p), "the call to end")
        print(f"the model call ended {dropped_at - stopped_at:.2f} s after Stop")
        assert [event["type"] for event in node.endings(session)] == ["turn.cancelled"]
    node.give("s0", type="send", request_id="r2", text="hello")
    wait_for(lambda: node.events("s0", "turn.completed"), "the worker's next answer")


def test_its_readme(binary, redis, model, start, tmp_path):
    port, agent_port = reserve_port(), reserve_port()
    env = reader_env(binary, tmp_path, port) | {"REDIS_URL": redis, "LEDGER": str(tmp_path / "l")}
    serve = snippet("examples/celery-agent/README.md", "lastword serve")
    start(shell(edited(serve, {"8081": agent_port}), env, EXAMPLE, port))
    run = snippet("examples/celery-agent/README.md", "celery -A")
    run = edited(run, {"8081": agent_port, "http://127.0.0.1:11434/v1": model.url})
    start(shell(run, env, EXAMPLE, agent_port))

    seen, key = [], (tmp_path / "data/api_key").read_text().strip()
    viewer = view(lastword.AsyncClient(env["LASTWORD_URL"], key), "s", "refund 7", seen)
    asyncio.run(asyncio.wait_for(viewer, PATIENCE))
    assert "Order 7 is refunded." in text_of(seen)
    assert (tmp_path / "l").read_text() == "7\n"
