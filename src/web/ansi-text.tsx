import Anser from "anser";
import { useMemo } from "preact/hooks";

interface Run {
  text: string;
  look: Anser.AnserJsonEntry;
}

/** Runs of text as a terminal would leave them: what follows a carriage return replaces its line. */
function runsOf(text: string): Run[] {
  const runs: Run[] = [];
  let lineStart = 0;
  let isReturned = false;
  for (const look of Anser.ansiToJson(text, { use_classes: true, remove_empty: true, hyperlinks: true })) {
    for (const piece of look.content.match(/\r|(?:[^\r\n]*\n)+|[^\r\n]+/g) ?? []) {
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
