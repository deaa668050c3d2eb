import { expect, test } from "vitest";
import { newPage, phase } from "./browser.ts";
import { startGateway } from "./gateway.ts";

test("the demo's transcript is exact after every fault, a reload and a second turn", async () => {
  const gateway = await startGateway({}, ["--demo"]);
  await expect.poll(() => gateway.stdout).toContain("#code=");
  const [link, code] = /http\S+#code=(\w+)/.exec(gateway.stdout);
  const page = await newPage();
  await page.goto(link);
  await expect.poll(() => phase(page)).toBe("live");
  expect(page.url() + gateway.log).not.toContain(code);

  // The stall comes first, while the agent surely has words left to be interrupted.
  const faults = {
    "Stall the reader": "Reading again",
    WebSocket: "Connection is live (WebSocket)",
    "Cut the connection": "Connection is reconnecting",
    "Rotate the token": "Fetched a new token",
  };
  for (const [name, outcome] of Object.entries(faults)) {
    await page.getByRole("button", { name }).click();
    await page.getByText(outcome).first().waitFor();
  }
  expect((await gateway.call("/v1/node")).totals.pauses).toBeGreaterThan(0);
  await page.getByText("The transcript is exact").waitFor({ timeout: 60_000 });
  expect(await page.locator(".job .badge").allTextContents()).toEqual(["cancelled", "completed"]);
  await page.reload();
  await page.getByText("The transcript is exact").waitFor();

  const session = `/v1/sessions/${page.url().split("/").at(-1)}`;
  const { seq } = await gateway.call(session);
  await page.getByLabel("Message").fill("thanks");
  await page.keyboard.press("Enter");
  await page.getByRole("button", { name: "Approve" }).waitFor();
  await page.getByRole("button", { name: "Kill the agent" }).click();
  await page.getByText("dies at its next word").waitFor();
  await page.getByRole("button", { name: "Approve" }).click();
  await page.getByText("Approved,", { exact: true }).waitFor();
  await page.getByRole("button", { name: "Expire its provider token" }).click();
  await page.getByText("Approved, so I made the call.", { exact: true }).waitFor();
  await page.getByText("The transcript is exact").waitFor();
  const { events } = await gateway.call(`${session}/events?after=${seq}&limit=1000`);
  expect(events.filter(({ type }) => type === "turn.continuation")).toMatchObject([
    { respawn: false },
    { respawn: true },
  ]);

  const stranger = await newPage();
  await stranger.goto(link);
  await stranger.getByText("That link has been used").waitFor();
});

test("the demo's routes exist only under --demo", async () => {
  const gateway = await startGateway();
  expect((await fetch(`${gateway.url}/demo/sign-in`, { method: "POST" })).status).toBe(404);
});
