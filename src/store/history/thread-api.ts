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
      closeAfter(new Connection(from, "ro"), (original) => original.run("VACUUM history INTO ?", [to]));
      closeAfter(new Connection(to, "rw"), (copy) => {
        copy.run("UPDATE summary SET folder_id = ?", [options.folderId]);
        // In any other mode, a reader keeps the writer out.
        copy.exec("PRAGMA history.journal_mode = WAL");
      });
    },
  };
}

function closeAfter(database: Connection, use: (database: Connection) => void): void {
  try {
    use(database);
  } finally {
    database.close();
  }
}
