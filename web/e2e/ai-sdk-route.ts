import {
  convertToModelMessages,
  createUIMessageStream,
  createUIMessageStreamResponse,
  simulateReadableStream,
  stepCountIs,
  streamText,
  tool,
  toUIMessageStream,
} from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { z } from "zod";

const say = (kind, id, ...deltas) => [
  { type: `${kind}-start`, id },
  ...deltas.map((delta) => ({ type: `${kind}-delta`, id, delta })),
  { type: `${kind}-end`, id, providerMetadata: { mock: { signature: id } } },
];
const call = (toolName, input) => [
  { type: "tool-input-start", id: toolName, toolName },
  ...[input.slice(0, 5), input.slice(5)].map((delta) => ({ type: "tool-input-delta", id: toolName, delta })),
  { type: "tool-input-end", id: toolName },
  { type: "tool-call", toolCallId: toolName, toolName, input },
];
const finish = (unified) => ({
  type: "finish",
  finishReason: { unified },
  usage: { inputTokens: { total: 1 }, outputTokens: { total: 1 } },
});

/** The user's message names the tools to call. */
function script(prompt) {
  const { role, content } = prompt.at(-1);
  if (role === "tool") {
    return [
      { type: "source", sourceType: "url", id: "s", url: "https://example.com/a", title: "A" },
      { type: "file", mediaType: "text/plain", data: { type: "data", data: "aGk=" } },
      ...say("text", "t", "It is ", '"21 °C" ', "😀\n", "today."),
      finish("stop"),
    ];
  }
  const calls = content[0].text.split(" ").flatMap((name) => call(name, '{"city":"Zürich"}'));
  return [...say("reasoning", "r", "Look ", "it up."), ...calls, finish("tool-calls")];
}

/** A route that sends every kind of chunk, and counts the runs of its tool that needs approval. */
export function createChatHandler() {
  const inputSchema = z.object({ city: z.string() });
  async function handler({ messages }) {
    const result = streamText({
      model: new MockLanguageModelV4({
        doStream: async ({ prompt }) => ({
          stream: simulateReadableStream({
            chunks: script(prompt),
            initialDelayInMs: null,
            chunkDelayInMs: null,
          }),
        }),
      }),
      messages: await convertToModelMessages(messages, { ignoreIncompleteToolCalls: true }),
      stopWhen: stepCountIs(3),
      tools: {
        weather: tool({
          inputSchema,
          async *execute() {
            yield { state: "asking" };
            yield { degrees: 21, wind: null, alerts: [] };
          },
        }),
        broken: tool({ inputSchema, execute: () => Promise.reject(new Error("no")) }),
        huge: tool({ inputSchema, execute: () => "x".repeat(600_000) }),
        pay: tool({ inputSchema, execute: () => ({ paid: ++handler.payments > 0 }) }),
        locate: tool({ inputSchema }),
      },
      toolApproval: { pay: "user-approval" },
    });
    const stream = createUIMessageStream({
      // Without ids of its own, the route leaves naming the message to the gateway.
      generateId: () => undefined,
      async execute({ writer }) {
        const messageMetadata = ({ part }) =>
          /^(start|finish)$/.test(part.type) ? { [part.type]: true } : undefined;
        for await (const chunk of toUIMessageStream({ stream: result.stream, messageMetadata }))
          writer.write(chunk);
        writer.write({ type: "data-status", id: "one", data: "saving" });
        writer.write({ type: "data-status", id: "one", data: null });
        writer.write({ type: "data-toast", data: "saved", transient: true });
      },
    });
    return createUIMessageStreamResponse({ stream });
  }
  handler.payments = 0;
  return handler;
}
