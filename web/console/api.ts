import { asError, type LastwordError } from "../src/errors.ts";
import { postJson, request, within } from "../src/http.ts";

/** The folder above /console/, so that a reverse proxy's prefix is kept. */
export const gatewayUrl = new URL("..", location.href);

/** The answer of GET /v1/me. */
export interface Identity {
  subject: string;
  sessions: string[];
  scope: string;
  api_key: boolean;
}

export function may(identity: Identity, scope: "send" | "admin"): boolean {
  return identity.api_key || identity.scope.split(" ").includes(scope);
}

/** GETs `path`, or POSTs `body` to it. */
export type Api = <Answer>(path: string, body?: object) => Promise<Answer>;

const answerWithinMs = 15_000;

/** A 19-digit id in a raw event must be shown as it is stored. Browsers that give no `source` round it. */
function keepLargeIntegers(_key: string, value: unknown, context?: { source?: string }): unknown {
  if (!context?.source || !Number.isInteger(value) || Number.isSafeInteger(value)) return value;
  return (JSON as JSON & { rawJSON(source: string): unknown }).rawJSON(context.source);
}

export function createApi(credential: string, onError?: (error: LastwordError) => void): Api {
  return async <Answer>(path: string, body?: object) => {
    try {
      return await within(answerWithinMs, new AbortController().signal, async (signal) => {
        const response = await request(
          { url: gatewayUrl },
          credential,
          path,
          body ? postJson(body, signal) : { signal },
        );
        return JSON.parse(await response.text(), keepLargeIntegers) as Answer;
      });
    } catch (cause) {
      const error = asError(cause instanceof TypeError ? "the gateway cannot be reached" : cause);
      onError?.(error);
      throw error;
    }
  };
}
