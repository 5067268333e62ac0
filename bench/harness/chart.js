import { format } from "./report.js";

const CHARTED = ["commands", "functions", "actors", "ray-client"];
const [WIDTH, LABEL_WIDTH, BAR_WIDTH, ROW_HEIGHT] = [800, 290, 430, 22];
const STYLE = `text { font: 13px system-ui, sans-serif; fill: #1f2328 } .title { font-weight: 600 }
  .page { fill: #fff } .ours { fill: #5b4bd6 } .peer { fill: #b6bcc6 } line { stroke: #1f2328 }`;

const asText = (text) => text.replace(/[<&]/g, (character) => `&#${character.charCodeAt(0)};`);

/** The first comparison of each headline scenario, as bars with their ranges. */
export function chartOf(machine, results) {
  const parts = [];
  let y = 0;
  const write = (x, text, attributes = "") =>
    parts.push(`<text x="${x}" y="${y}" ${attributes}>${asText(text)}</text>`);
  for (const { title, unit, rows } of CHARTED.flatMap(
    (name) => results.find(({ scenario }) => scenario === name) ?? [],
  )) {
    const measured = rows.filter(({ missing }) => !missing);
    const xOf = (value) => LABEL_WIDTH + Math.ceil((BAR_WIDTH * value) / Math.max(...measured.map(({ max }) => max)));
    y += 36;
    write(16, `${title} (${unit})`, 'class="title"');
    for (const { name, median, min, max } of measured) {
      y += ROW_HEIGHT;
      write(LABEL_WIDTH - 8, name, 'text-anchor="end"');
      const kind = name.startsWith("Troupe") ? "ours" : "peer";
      parts.push(
        `<rect class="${kind}" x="${LABEL_WIDTH}" y="${y - 12}" width="${xOf(median) - LABEL_WIDTH}" height="15"/>`,
      );
      parts.push(`<line x1="${xOf(min)}" x2="${xOf(max)}" y1="${y - 4.5}" y2="${y - 4.5}"/>`);
      write(xOf(max) + 6, format(median));
    }
  }
  y += 36;
  write(16, `Medians, and lines for the range. ${machine}.`);
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${y + 16}" viewBox="0 0 ${WIDTH} ${y + 16}">
<title>Troupe's throughput beside its peers</title>
<style>${STYLE}</style>
<rect class="page" width="100%" height="100%" rx="8"/>
${parts.join("\n")}
</svg>
`;
}
