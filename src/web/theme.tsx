import { useLayoutEffect, useState } from "preact/hooks";

const THEME_KEY = "troupe.theme";

const systemTheme = (): string => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");

/** The page follows the system until this is pressed, and again once the two agree. */
export function ThemeSwitch() {
  const [chosen, setChosen] = useState(localStorage.getItem(THEME_KEY));
  useLayoutEffect(() => {
    document.documentElement.style.colorScheme = chosen ?? "";
    if (chosen) localStorage.setItem(THEME_KEY, chosen);
    else localStorage.removeItem(THEME_KEY);
  }, [chosen]);
  const flip = (): void => {
    const next = (chosen ?? systemTheme()) === "dark" ? "light" : "dark";
    setChosen(next === systemTheme() ? null : next);
  };
  return (
    <button type="button" class="quiet icon" aria-label="Switch between light and dark" onClick={flip}>
      <svg viewBox="0 0 16 16" width="16" height="16" aria-hidden="true">
        <circle cx="8" cy="8" r="6.25" fill="none" stroke="currentColor" stroke-width="1.5" />
        <path d="M8 2a6 6 0 0 1 0 12z" fill="currentColor" />
      </svg>
    </button>
  );
}
