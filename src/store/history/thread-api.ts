import { writeFileSync } from "node:fs";
import { PRIVATE_FILE } from "../../system/durable-files.js";
import { repairHistory } from "./repair.js";
import type { JobRow } from "./rows.js";
import { Connection } from "./sqlite.js";
import { HistoryWriter, type WriterOptions } from "./writer.js";

export type HistoryApi = ReturnType<typeof createHistoryApi>;

/** All work on a history that takes long, as its thread offers it. */
export function createHistoryApi(options: WriterOptions) {
  const staged: JobRow[][] = [];
  let opened: HistoryWriter | undefined;
  const writer = (): HistoryWriter => {
    opened ??= new HistoryWriter(options);
    return opened;
  };
  return {
    /** Keeps rows for the next `add`. */
    stage: (rows: JobRow[]) => void staged.push(rows),
    add(rows: JobRow[]): number[] {
      const offered = rows.concat(...staged.splice(0));
      return writer().add(offered.sort((a, b) => a[0] - b[0]));
    },
    tidy: () => writer().tidy(),
    remove: (jobs: [seq: number, tags: string[]][]) => writer().remove(jobs),
    shrink: () => writer().shrink(),
    close: () => opened?.close(),
    repair: (leastMoves: number) => repairHistory(options, leastMoves),
    /** The copy gets this thread's `folderId`. */
    copy(from: string, to: string): void {
      writeFileSync(to, "", { mode: PRIVATE_FILE });
      runOnce(new Connection(from, "ro"), "VACUUM history INTO ?", to);
      runOnce(new Connection(to, "rw"), "UPDATE summary SET folder_id = ?", options.folderId);
    },
  };
}

function runOnce(database: Connection, sql: string, value: string): void {
  try {
    database.run(sql, [value]);
  } finally {
    database.close();
  }
}
