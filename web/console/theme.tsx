import { useState, type ReactElement } from "react";

const storageKey = "lastword theme";
const root = document.documentElement;

const saved = localStorage.getItem(storageKey);
if (saved) root.dataset.theme = saved;

function isDark(): boolean {
  return root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
}

/** The theme follows the system's until this is pressed. */
export function ThemeButton(): ReactElement {
  const [dark, setDark] = useState(isDark);
  function toggle(): void {
    localStorage.setItem(storageKey, (root.dataset.theme = isDark() ? "light" : "dark"));
    setDark(isDark());
  }
  return (
    <button
      className="plain icon"
      aria-label="Dark theme"
      title="Dark theme"
      aria-pressed={dark}
      onClick={toggle}
    >
      <svg viewBox="0 0 16 16" width="16" height="16" aria-hidden="true">
        <circle cx="8" cy="8" r="6.5" fill="none" stroke="currentColor" strokeWidth="1.4" />
        <path d="M8 1.5a6.5 6.5 0 0 1 0 13z" fill="currentColor" />
      </svg>
    </button>
  );
}
