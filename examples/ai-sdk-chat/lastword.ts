import { createClient } from "lastword-client";
import { LastwordChatTransport } from "lastword-client/ai-sdk";

declare const LASTWORD_URL: string;

async function getToken(): Promise<string> {
  const response = await fetch("/api/lastword-token", { method: "POST" });
  if (!response.ok) throw new Error(await response.text());
  return response.text();
}

/** Carries the chat. With `include`, the login cookie goes along and the gateway passes it to the route. */
export const transport = new LastwordChatTransport({ url: LASTWORD_URL, getToken, credentials: "include" });

/** Tells the sidebar which chats there are, and which are running. */
export const client = createClient({ url: LASTWORD_URL, getToken });
