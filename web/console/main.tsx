import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { restore } from "./account.ts";
import { App } from "./app.tsx";

void restore();
// A sign-in link that is pasted into an open console changes only the fragment.
addEventListener("hashchange", () => location.hash.startsWith("#code=") && void restore());

createRoot(document.getElementById("root")!).render(
  <StrictMode>
    <App />
  </StrictMode>,
);
