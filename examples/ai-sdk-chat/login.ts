// A stand-in for the app's own login: anyone may be anyone, and a signed cookie remembers who.
import { randomBytes } from "node:crypto";
import type { Context } from "hono";
import { getSignedCookie, setSignedCookie } from "hono/cookie";

const secret = randomBytes(32).toString("hex");

export async function signIn(c: Context, user: string): Promise<void> {
  await setSignedCookie(c, "user", user, secret, { httpOnly: true, sameSite: "Lax" });
}

export async function userOf(c: Context): Promise<string | undefined> {
  return (await getSignedCookie(c, secret, "user")) || undefined;
}
