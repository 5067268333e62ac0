import { closeSync, constants, openSync } from "node:fs";
import { unless } from "../../../../actors/basics/errors.js";
import type { FunctionOrder } from "../../calls/function-order.js";
import { sleep } from "../../calls/job-output.js";
import type { JoinPoint, Run, WaitingOrder } from "../../keeper/work-file.js";
import { records, WorkFile } from "../../keeper/work-file.js";
import type { Plan } from "../packed-orders.js";
import { unpackOrder } from "../packed-orders.js";
import type { LoadedCode } from "./loaded-code.js";

const RETRY_WRITE_MS = 250;

/** An order that this worker has taken, and the file to report it in. */
export interface Claim {
  readonly order: FunctionOrder;
  readonly index: number;
  readonly file: OpenWorkFile;
}

interface OpenWorkFile {
  readonly path: string;
  readonly fd: number;
  readonly reader: WorkFile;
  /** Claims that have yet to be reported as over. */
  users: number;
}

/** A worker's side of the work files: it takes orders, and writes down what became of them. */
export class Claims {
  readonly #workerId: number;
  readonly #code: LoadedCode;
  #file: OpenWorkFile | undefined;
  #claimed: WaitingOrder | undefined;
  /** The run that has last been found fit to run here. */
  #fit: { run: Run; plan: Plan } | undefined;
  /** By module, the newest order that was there when its files were last checked. */
  readonly #checkedUpTo = new Map<string, number>();
  /** An end waits here for the next claim, with which it shares one write. No user code runs in between. */
  #unwritten = "";

  constructor(workerId: number, code: LoadedCode) {
    this.#workerId = workerId;
    this.#code = code;
  }

  /** Returns false if the launcher has removed the file since, all its work being done. */
  join(path: string, point: JoinPoint): boolean {
    if (this.#file?.path !== path) {
      const fd = unless(["ENOENT"], () => openSync(path, constants.O_RDWR | constants.O_APPEND));
      if (fd === undefined) return false;
      if (this.#file?.users === 0) closeSync(this.#file.fd);
      const claimed = (order: WaitingOrder, workerId: number): void => {
        if (workerId === this.#workerId) this.#claimed = order;
      };
      this.#file = { path, fd, reader: new WorkFile(fd, { claimed }), users: 0 };
      this.#checkedUpTo.clear();
    }
    this.#file.reader.join(point);
    return true;
  }

  /** Takes the next order. "unfit" means that there is one, and that it needs a fresh worker. */
  next(): Claim | "none" | "unfit" {
    const file = this.#file as OpenWorkFile;
    const { reader } = file;
    while (!reader.isBarred(this.#workerId)) {
      if (!reader.next) reader.read();
      const { next } = reader;
      if (!next) break;
      if (!this.#isFit(next, reader.lastIndex)) return "unfit";
      this.#unwritten += records.claim(this.#workerId, Date.now(), next.run.lastIndex);
      this.flush();
      reader.read();
      const claimed = this.#claimed;
      this.#claimed = undefined;
      if (!claimed) continue;
      file.users++;
      return {
        order: unpackOrder(claimed.token, JSON.parse(claimed.json), this.#fit?.plan as Plan),
        index: claimed.index,
        file,
      };
    }
    return "none";
  }

  /** It is written with the next claim, or by `flush`. */
  report({ file }: Claim, record: string, isLast: boolean): void {
    if (file === this.#file) this.#unwritten += record;
    else append(file.reader, record);
    if (isLast && --file.users === 0 && file !== this.#file) closeSync(file.fd);
  }

  flush(): void {
    if (this.#unwritten) append((this.#file as OpenWorkFile).reader, this.#unwritten);
    this.#unwritten = "";
  }

  #isFit({ index, run }: WaitingOrder, newestIndex: number): boolean {
    if (run === this.#fit?.run && !this.#code.hasNewReads) return true;
    const plan: Plan = JSON.parse(run.json);
    if (index > (this.#checkedUpTo.get(plan.module) ?? -1)) {
      if (!this.#code.isFresh(plan.module)) return false;
      this.#checkedUpTo.set(plan.module, newestIndex);
    }
    this.#fit = { run, plan };
    return this.#code.suits(plan);
  }
}

/** Waits for room on a full disk. The records that it took whole are not written again. */
function append(reader: WorkFile, text: string): void {
  for (let rest = text; ; sleep(RETRY_WRITE_MS)) {
    const taken = reader.append(rest);
    if (taken === Buffer.byteLength(rest)) return;
    const bytes = Buffer.from(rest);
    rest = bytes.toString("utf8", bytes.subarray(0, taken).lastIndexOf("\t") + 1);
  }
}
