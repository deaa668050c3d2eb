import { expect, test } from "vitest";
import { newPage, phase } from "./browser.ts";
import { startGateway } from "./gateway.ts";

test("the demo's transcript is exact after a cut, a rotation, a stall and a reload", async () => {
  const gateway = await startGateway({}, ["--demo"]);
  await expect.poll(() => gateway.stdout).toContain("#code=");
  const [link, code] = /http\S+#code=(\w+)/.exec(gateway.stdout);
  const page = await newPage();
  await page.goto(link);
  await expect.poll(() => phase(page)).toBe("live");
  expect(page.url() + gateway.log).not.toContain(code);

  const faults = {
    "Cut the connection": "Connection is reconnecting",
    "Rotate the token": "Fetched a new token",
    "Stall the reader": "Reading again",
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

  const stranger = await newPage();
  await stranger.goto(link);
  await stranger.getByText("That link has been used").waitFor();
});

test("the demo's routes exist only under --demo", async () => {
  const gateway = await startGateway();
  expect((await fetch(`${gateway.url}/demo/sign-in`, { method: "POST" })).status).toBe(404);
});
