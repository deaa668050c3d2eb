import type { Problem } from "./protocol.ts";

/** A refusal by the gateway, or a failure to reach it (code `unavailable`). */
export class LastwordError extends Error {
  override readonly name = "LastwordError";
  /** The protocol's error code, such as `forbidden` or `rate_limited`. */
  readonly code: string;
  /** The other members of the gateway's error, such as `expected`. */
  readonly details: Readonly<Record<string, unknown>>;

  constructor(code: string, message: string, details: Record<string, unknown> = {}) {
    super(message);
    this.code = code;
    this.details = details;
  }
}

export function fromProblem({ code, message, ...details }: Problem): LastwordError {
  return new LastwordError(code, message, details);
}

/** Whatever is not the gateway's own refusal is a failure that a retry may cure. */
export function asError(cause: unknown): LastwordError {
  if (cause instanceof LastwordError) return cause;
  return new LastwordError("unavailable", cause instanceof Error ? cause.message : String(cause), { cause });
}

export function isBadToken({ code }: LastwordError): boolean {
  return ["unauthorized", "token_expired", "token_stale"].includes(code);
}

export function isAuthRefusal(error: LastwordError): boolean {
  return isBadToken(error) || ["forbidden", "not_found"].includes(error.code);
}

export function isTransient({ code }: LastwordError): boolean {
  return ["unavailable", "rate_limited", "timeout", "internal"].includes(code);
}

/** Calls the app's code, whose exceptions must not unwind into a connection. */
export function callApp<Args extends unknown[]>(
  callback: ((...args: Args) => void) | undefined,
  ...args: Args
): void {
  try {
    callback?.(...args);
  } catch (error) {
    console.error(error);
  }
}
