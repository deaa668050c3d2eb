// Conversations that only one seed in hundreds gives, so that the quick batch has them too.

const plain = [{}, {}];

export const aiSdkStories = {
  "an edit after an answer that was interrupted while empty": [
    { device: 2, act: "send", target: 16, replies: plain, durable: true },
    {
      device: 1,
      act: "regenerate",
      target: 12,
      replies: [{ meanwhile: { what: "interrupt", after: 20, device: 0 } }, {}],
      durable: true,
    },
    { device: 0, act: "edit", target: 49, replies: plain, durable: true },
  ],
  "a tool of a regenerated answer runs on the page that asked for that": [
    { device: 0, act: "send", target: 57, replies: plain },
    { device: 1, act: "regenerate", target: 1, replies: [{ tools: ["locate"] }, { refuse: 402 }] },
  ],
  "a refused edit from a page that has missed an answer": [
    { device: 1, act: "send", target: 22, replies: plain },
    { device: 2, act: "deafen", target: 54, replies: plain },
    { device: 0, act: "regenerate", target: 32, replies: plain },
    { device: 2, act: "edit", target: 44, replies: [{ refuse: 429 }, {}] },
  ],
  "an edit from a page that has missed an import above it": [
    { device: 1, act: "fork", target: 0, replies: plain },
    { device: 2, act: "offline", target: 0, replies: plain },
    { device: 1, act: "import", target: 1, replies: plain },
    { device: 2, act: "edit", target: 0, replies: plain },
  ],
  "an import that changes only whether a short page has earlier messages": [
    {
      device: 1,
      act: "send",
      target: 0,
      replies: [{ meanwhile: { what: "stop", after: 0, device: 1 } }, {}],
    },
    { device: 1, act: "import", target: 1, replies: plain },
    { device: 2, act: "send", target: 0, replies: [{ refuse: 500 }, {}] },
    { device: 1, act: "reload", target: 0, replies: plain },
    { device: 1, act: "import", target: 1, replies: plain },
  ],
};

const text = { kind: "text", style: "events" };
const step = (action, particulars) => ({ action, device: 0, index: 0, choice: 1, ...particulars });
const answeredWith = (kind) => step("send", { reply: { ...text, kind } });
const refusedInQueue = (device) =>
  step("send", {
    reply: { kind: "frontendTool", style: "events", fault: "hold", at: 4 },
    meanwhile: { action: "queue", device, reply: { ...text, fault: 402, at: 0 } },
  });

/** The reply has seven events, and the fourth ends its first run. An odd `at` breaks the socket, and an even one ends the body. */
const betweenRuns = (durable) =>
  [
    ["break", 4],
    ["break", 11],
    ["error", 4],
    ["hold", 4, "reload"],
    ["hold", 4, "stop"],
  ].map(([fault, at, action]) =>
    step("send", {
      durable,
      reply: { kind: "twoRuns", style: "snapshotsOnly", fault, at },
      meanwhile: action && { action, device: 1, reply: text },
    }),
  );

export const agUiStories = {
  "a second edit before the first is confirmed": [
    { action: "send", device: 0, index: 0, choice: 0, reply: text },
    {
      action: "edit",
      device: 1,
      index: 4,
      choice: 1,
      meanwhile: { action: "edit", device: 1, reply: text },
      reply: { ...text, fault: "hold", at: 36 },
    },
  ],
  "an error within the arguments of a call that comes as chunks": [
    { action: "send", device: 0, index: 5, choice: 5, reply: text },
    {
      action: "regenerate",
      device: 0,
      index: 8,
      choice: 1,
      meanwhile: {
        action: "edit",
        device: 2,
        reply: { kind: "approval", style: "chunks", fault: "error", at: 38 },
      },
      reply: { ...text, fault: "hold", at: 56 },
    },
  ],
  "an answer with only an interrupt, and then an earlier exchange is removed": [
    answeredWith("text"),
    answeredWith("bareQuestion"),
    step("remove"),
    step("respond", { reply: text }),
  ],
  "an answer with only an interrupt, and then the same messages are saved": [
    answeredWith("bareQuestion"),
    step("rewind"),
    step("respond", { reply: text }),
  ],
  "an interrupt with no call is passed by, and the import that did so is removed": [
    answeredWith("question"),
    step("import"),
    step("remove", { index: 1 }),
  ],
  "a stale page's state, in a run that has sent nothing": [
    step("deaf", { device: 2 }),
    answeredWith("text"),
    step("send", {
      device: 2,
      reply: { ...text, fault: "hold", at: 0 },
      meanwhile: { action: "reload", device: 1, reply: text },
    }),
  ],
  "a snapshot repeats the page's result in a later turn of the same answer": [
    answeredWith("manualTool"),
    step("respond", { reply: { ...text, kind: "bareQuestion" } }),
    step("respond", { reply: { ...text, style: "snapshots" } }),
  ],
  "a second edit of the first message, each with a new id": [
    answeredWith("text"),
    step("edit", {
      choice: 0,
      reply: { ...text, fault: "hold", at: 3 },
      meanwhile: { action: "edit", device: 0, reply: text },
    }),
  ],
  "a frontend tool after a queued message is refused": [refusedInQueue(2), refusedInQueue(0)],
  "a rewind on a page that has missed a run, just after its silent socket broke": [
    answeredWith("text"),
    step("deaf", { device: 2 }),
    answeredWith("text"),
    step("rewind", { device: 2, choice: 0, socketBreaks: true }),
  ],
  "a page that has missed the rest of a resumed answer sends": [
    answeredWith("approval"),
    step("deaf", { device: 2 }),
    step("respond", { reply: text }),
    step("send", { device: 2, reply: text }),
  ],
  "a response breaks or waits between its two runs": betweenRuns(false),
  "a durable response breaks or waits between its two runs": betweenRuns(true),
};
