import { columnsOf, paintFor, printable, type Style } from "./terminal.js";

export type Cell = string | { text: string; style: Style | undefined };

export interface Column<Row> {
  title: string;
  cell(row: Row): Cell;
  /** In a narrow terminal, it may be cut down to this width. */
  narrowest?: number;
  /** Left out when it would be empty. */
  isOptional?: boolean;
}

const GAP = "  ";

let stringWidth: ((text: string) => number) | undefined;

/** How many cells of a terminal the text takes. Unicode's tables load slowly, so plain text does without them. */
export function widthOf(text: string): number {
  if (/^[ -~]*$/.test(text)) return text.length;
  // The build bundles it, and runs it only here.
  stringWidth ??= require("string-width").default as (text: string) => number;
  return stringWidth(text);
}

export function cut(text: string, width: number): string {
  if (widthOf(text) <= width) return text;
  let kept = "";
  let keptWidth = 0;
  for (const character of text) {
    keptWidth += widthOf(character);
    if (keptWidth >= width) break;
    kept += character;
  }
  return `${kept}…`;
}

/** Lines for standard output, with every cell made printable. */
export function table<Row>(columns: readonly Column<Row>[], rows: readonly Row[]): string[] {
  const paint = paintFor(process.stdout);
  const measured = (cell: Cell) => {
    const text = printable(typeof cell === "string" ? cell : cell.text);
    return { text, width: widthOf(text), style: typeof cell === "string" ? undefined : cell.style };
  };
  const laidOut = columns
    .map((column) => {
      const cells = [{ text: column.title, style: "bold" } as const, ...rows.map(column.cell)].map(measured);
      return { ...column, cells, width: cells.reduce((widest, { width }) => Math.max(widest, width), 0) };
    })
    .filter(({ isOptional, cells }) => !isOptional || cells.slice(1).some(({ text }) => text));

  let excess = laidOut.reduce((sum, { width }) => sum + width + GAP.length, -GAP.length) - columnsOf(process.stdout);
  for (const column of laidOut.toReversed()) {
    const spared = Math.max(0, Math.min(excess, column.width - (column.narrowest ?? column.width)));
    column.width -= spared;
    excess -= spared;
  }

  return Array.from({ length: rows.length + 1 }, (_, index) =>
    laidOut
      .map(({ cells, width }, position) => {
        const cell = cells[index] as ReturnType<typeof measured>;
        const text = cell.width > width ? cut(cell.text, width) : cell.text;
        const padding = position === laidOut.length - 1 ? 0 : width - widthOf(text.replace(/…$/, "."));
        return paint(cell.style, text) + " ".repeat(Math.max(0, padding));
      })
      .join(GAP)
      .trimEnd(),
  );
}
