import { randomInt } from "node:crypto";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { createServer } from "node:net";

/** A free port that no other test is given until this process ends. internal/testkit/ports says how. */
export async function reservePort() {
  const port = randomInt(10_100, 32_000);
  const [claim, probe] = [createSocket("udp4").unref(), createServer()];
  try {
    await once(claim.bind(port, "127.0.0.1"), "listening");
    await once(probe.listen(port, "127.0.0.1"), "listening");
  } catch (error) {
    claim.close();
    if (error.code !== "EADDRINUSE") throw error;
    return reservePort();
  }
  await once(probe.close(), "close");
  return port;
}
