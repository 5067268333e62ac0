import { readdirSync, readFileSync } from "node:fs";

/** The licence of each package that has code in these builds' output. They need `metafile: true`. */
export function licencesOf(...builds) {
  const files = builds
    .flatMap(({ metafile }) => Object.values(metafile.outputs))
    .flatMap(({ inputs }) => Object.keys(inputs).filter((file) => inputs[file].bytesInOutput > 0));
  const folders = files.flatMap((file) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(file) ?? []);
  return [...new Set(folders.map(noticeFor))].sort().join(`\n\n${"-".repeat(80)}\n\n`);
}

function noticeFor(folder) {
  const { name, version, license, author } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
  const texts = readdirSync(folder)
    .filter((file) => /^(licen[cs]e|notice)/i.test(file))
    .map((file) => readFileSync(`${folder}/${file}`, "utf8").trim());
  if (texts.length === 0 && !license) throw new Error(`${name} states no licence, so it cannot be bundled.`);
  const terms = texts.join("\n\n") || `${license} licence, by ${author?.name ?? author}`;
  return `${name} ${version}, source at https://www.npmjs.com/package/${name}\n\n${terms}`;
}
