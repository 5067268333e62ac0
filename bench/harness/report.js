export const format = (value) =>
  value.toLocaleString("en", value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });

/** One comparison as text. Each ratio says how many times better the first row is. */
export function render({ title, unit, better, rows }) {
  const width = Math.max(...rows.map(({ name }) => name.length));
  const lines = rows.map(({ name, missing, median, min, max }, index) => {
    if (missing) return `  ${name.padEnd(width)}  not measured: ${missing}`;
    const ratio = better === "higher" ? rows[0].median / median : median / rows[0].median;
    const spread = min === max ? "" : `(${format(min)} to ${format(max)})`;
    const versus = index > 0 && better ? `first row is ${format(ratio)}x` : "";
    return `  ${name.padEnd(width)}  ${format(median).padStart(9)}  ${spread.padEnd(24)}  ${versus}`.trimEnd();
  });
  return `${title}, in ${unit}\n${lines.join("\n")}\n`;
}
