// What every page has: its embedded data, the top bar with its theme switch, and notices.
import type { ComponentChildren } from "preact";

/** The JSON that a page saved as one file carries. A served page has none. */
export function embeddedData<T>(): T | undefined {
  const text = document.getElementById("data")?.textContent;
  return text ? JSON.parse(text) : undefined;
}

/** The reader's choice outlasts the page, except in a sandboxed frame, which has no storage. */
function withStorage(use: (storage: Storage) => void): void {
  try {
    use(localStorage);
  } catch {}
}

withStorage(({ theme }) => theme && document.documentElement.setAttribute("data-theme", theme));

export function switchTheme(): void {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme
    ? dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  withStorage((storage) => storage.setItem("theme", dataset.theme!));
}

const ThemeButton = () => (
  <button type="button" class="quiet" onClick={switchTheme} aria-label="Light or dark" title="Light or dark">
    <svg viewBox="0 0 16 16" width="15" height="15" aria-hidden="true">
      <circle cx="8" cy="8" r="6.5" fill="none" stroke="currentColor" stroke-width="1.4" />
      <path d="M8 1.5a6.5 6.5 0 0 1 0 13z" fill="currentColor" />
    </svg>
  </button>
);

interface Props {
  readonly page: string;
  readonly subject: string;
  readonly detail: string;
  readonly children?: ComponentChildren;
}

export const TopBar = ({ page, subject, detail, children }: Props) => (
  <header class="top-bar">
    <span class="brand">
      probe <span>{page}</span>
    </span>
    <h1>{subject}</h1>
    <span class="detail">{detail}</span>
    {children}
    <ThemeButton />
  </header>
);

export const Notes = ({ notes }: { readonly notes: readonly string[] }) => (
  <>
    {notes.map((note) => (
      <p class="notice" key={note}>
        {note}
      </p>
    ))}
  </>
);
