import Anser from "anser";
import { useMemo } from "preact/hooks";

interface Run {
  text: string;
  look: Anser.AnserJsonEntry;
}

/**
 * What a terminal acts on and never shows, other than the `ESC [` sequences, which Anser reads: titles and links,
 * the short escapes such as that of `tput sgr0`, and the bell.
 */
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it looks for.
const UNSHOWN = /\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b(?!\[)[ -/]*[0-~]|[\x07\x0e\x0f]/g;

/** Takes each backspace, as a spinner prints them, to remove the character before it on its line. */
function withoutBackspaces(text: string): string {
  if (!text.includes("\b")) return text;
  const kept: string[] = [];
  for (const character of text) {
    if (character !== "\b") kept.push(character);
    else if (!/[\r\n]/.test(kept.at(-1) ?? "")) kept.pop();
  }
  return kept.join("");
}

/** Runs of text as a terminal would leave them: what follows a carriage return replaces its line. */
function runsOf(text: string): Run[] {
  const runs: Run[] = [];
  let lineStart = 0;
  let isReturned = false;
  for (const look of Anser.ansiToJson(text.replace(UNSHOWN, ""), { use_classes: true, remove_empty: true })) {
    for (const piece of withoutBackspaces(look.content).match(/\r|(?:[^\r\n]*\n)+|[^\r\n]+/g) ?? []) {
      if (piece !== "\r") {
        if (isReturned && !piece.startsWith("\n")) runs.length = lineStart;
        runs.push({ text: piece, look });
        if (piece.endsWith("\n")) lineStart = runs.length;
      }
      isReturned = piece === "\r";
    }
  }
  return runs;
}

function colourOf(name: string | null, trueColour: string): string | undefined {
  if (!name) return undefined;
  if (name === "ansi-truecolor") return `rgb(${trueColour})`;
  if (!name.startsWith("ansi-palette-")) return `var(--${name})`;
  // After the 16 named colours come a 6 x 6 x 6 cube and 24 greys.
  const index = Number(name.slice("ansi-palette-".length)) - 16;
  const cube = [36, 6, 1].map((place) => Math.floor(index / place) % 6).map((level) => level && 55 + 40 * level);
  return `rgb(${index < 216 ? cube : Array(3).fill(8 + 10 * (index - 216))})`;
}

export function AnsiText({ text }: { text: string }) {
  return useMemo(
    () => (
      <>
        {runsOf(text).map(({ text, look: { fg, bg, fg_truecolor, bg_truecolor, decorations } }, index) =>
          fg || bg || decorations.length > 0 ? (
            <span
              key={index}
              class={decorations.join(" ")}
              style={{ color: colourOf(fg, fg_truecolor), background: colourOf(bg, bg_truecolor) }}
            >
              {text}
            </span>
          ) : (
            text
          ),
        )}
      </>
    ),
    [text],
  );
}
