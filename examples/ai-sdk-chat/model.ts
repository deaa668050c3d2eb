import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { generateId, simulateReadableStream, type LanguageModel } from "ai";
import { MockLanguageModelV4 } from "ai/test";

const { MODEL, MODEL_URL, MODEL_API_KEY, MOCK_WORD_MS = "120" } = process.env;

type Part =
  Awaited<ReturnType<MockLanguageModelV4["doStream"]>>["stream"] extends ReadableStream<infer Each>
    ? Each
    : never;

const story =
  "This answer comes slowly on purpose. While it is being written, reload the page, open it in a second tab, " +
  "or turn the network off and on again. The route is called once, the gateway keeps what it streams, and every " +
  "tab gets each word once and in order. Press Stop to end it for all of them, or ask me to deploy the site to " +
  "see a tool that waits for your approval. That is all I know how to say.";

function say(kind: "text" | "reasoning", text: string): Part[] {
  const words = text.split(/(?<= )/).map((delta): Part => ({ type: `${kind}-delta`, id: kind, delta }));
  return [{ type: `${kind}-start`, id: kind }, ...words, { type: `${kind}-end`, id: kind }];
}

function finish(unified: "stop" | "tool-calls"): Part {
  const inputTokens = { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 };
  const outputTokens = { total: 0, text: 0, reasoning: 0 };
  return { type: "finish", finishReason: { unified, raw: undefined }, usage: { inputTokens, outputTokens } };
}

function script(role: string | undefined, content: string): Part[] {
  if (role === "tool") {
    const done = "The site is deployed. However many tabs approved it, the tool ran once.";
    return [...say("text", content.includes("denied") ? "I left the site as it is." : done), finish("stop")];
  }
  if (!/deploy/i.test(content)) return [...say("text", story), finish("stop")];
  return [
    ...say("reasoning", "A deployment changes production, so it needs approval."),
    { type: "tool-call", toolCallId: generateId(), toolName: "deploy", input: '{"target":"production"}' },
    finish("tool-calls"),
  ];
}

function chooseModel(): LanguageModel {
  if (MODEL && MODEL_URL) {
    return createOpenAICompatible({ name: "provider", baseURL: MODEL_URL, apiKey: MODEL_API_KEY })(MODEL);
  }
  return (
    MODEL ||
    new MockLanguageModelV4({
      async doStream({ prompt }) {
        const chunks = script(prompt.at(-1)?.role, JSON.stringify(prompt.at(-1)?.content));
        return { stream: simulateReadableStream({ chunks, chunkDelayInMs: Number(MOCK_WORD_MS) }) };
      },
    })
  );
}

export const model = chooseModel();
