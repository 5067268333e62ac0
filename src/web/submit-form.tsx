import type { InputHTMLAttributes } from "preact";
import { useState } from "preact/hooks";
import type { JobInfo } from "../jobs/job-info.js";
import { type ApiError, change } from "./api.js";
import { Choice, Dialog, Problem, useAction } from "./parts.js";
import { jobLink } from "./route.js";

const KINDS = [
  ["command", "Command"],
  ["function", "Function"],
] as const;

/** Errors name the line but never quote it, since it may hold a secret. */
function parsePairs(text: string | undefined, subject: string): Record<string, string> | undefined {
  const pairs = text?.split("\n").flatMap((line, index) => {
    const at = line.indexOf("=");
    if (line.trim() === "") return [];
    if (at < 1) throw new Error(`Line ${index + 1} of ${subject} must have the form NAME=value.`);
    return [[line.slice(0, at).trim(), line.slice(at + 1)]];
  });
  return pairs && Object.fromEntries(pairs);
}

function parseArguments(text: string | undefined): unknown {
  try {
    return text && JSON.parse(text);
  } catch {
    throw new Error('The arguments must be a JSON array, such as [640, "png"].');
  }
}

function toSubmission(form: FormData): object {
  const text = (name: string): string | undefined => String(form.get(name) ?? "").trim() || undefined;
  const number = (name: string): number | undefined => (text(name) === undefined ? undefined : Number(text(name)));
  const [cpus, timeout] = [number("cpus"), number("timeout")];
  const envVars = parsePairs(text("envVars"), "the environment");
  return {
    entrypoint: text("entrypoint"),
    module: text("module"),
    exportName: text("exportName"),
    args: parseArguments(text("args")),
    id: text("id"),
    cwd: text("cwd"),
    resources: cpus === undefined ? undefined : { cpus },
    timeoutMs: timeout && Math.round(timeout * 1000),
    retries: number("retries"),
    priority: number("priority"),
    runtimeEnv: envVars && { envVars },
    metadata: parsePairs(text("metadata"), "the metadata"),
  };
}

export function SubmitForm({ onClose }: { onClose(): void }) {
  const [kind, setKind] = useState<(typeof KINDS)[number][0]>("command");
  const { run, error } = useAction();
  const submit = async (form: HTMLFormElement): Promise<void> => {
    const { id } = await change<JobInfo>("POST", "v1/jobs", toSubmission(new FormData(form)));
    onClose();
    location.hash = jobLink(id);
  };

  const common = (name: string) => ({
    name,
    spellcheck: false,
    autocapitalize: "off" as const,
    "aria-invalid": (error as ApiError | undefined)?.field?.split(".").includes(name),
  });
  const input = (label: string, name: string, attributes: InputHTMLAttributes = {}) => (
    <label key={name}>
      {label}
      <input {...common(name)} {...attributes} />
    </label>
  );
  const lines = (label: string, name: string, placeholder: string, isMain = false) => (
    <label key={name}>
      {label}
      <textarea
        {...common(name)}
        rows={isMain ? 3 : 2}
        placeholder={placeholder}
        required={isMain}
        autofocus={isMain}
      />
    </label>
  );

  return (
    <Dialog title="New job" onClose={onClose}>
      <form
        autocomplete="off"
        onSubmit={(event) => {
          event.preventDefault();
          run(() => submit(event.currentTarget));
        }}
        onKeyDown={(event) => {
          if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.currentTarget.requestSubmit();
        }}
      >
        <Choice label="Kind of job" options={KINDS} value={kind} onChange={setKind} />
        {kind === "command" ? (
          lines("Shell command", "entrypoint", "python train.py --epochs 10", true)
        ) : (
          <div class="fields">
            {input("Module", "module", { placeholder: "./images.js", required: true })}
            {input("Export", "exportName", { placeholder: "default" })}
            {input("Arguments, as JSON", "args", { placeholder: "[]" })}
          </div>
        )}
        <div class="fields">
          {input("Id", "id", { placeholder: "A new one" })}
          {input("Directory", "cwd", { placeholder: "The server's" })}
        </div>
        <div class="fields">
          {input("CPUs", "cpus", { type: "number", min: 0, step: "any", placeholder: "1" })}
          {input("Time limit (s)", "timeout", { type: "number", min: 0.001, step: "any", placeholder: "None" })}
          {input("Retries", "retries", { type: "number", min: 0, placeholder: "0" })}
          {input("Priority", "priority", { type: "number", placeholder: "0" })}
        </div>
        <div class="fields">
          {lines("Environment", "envVars", "NAME=value")}
          {lines("Metadata", "metadata", "key=value")}
        </div>
        <Problem error={error} />
        <footer>
          <button type="button" onClick={onClose}>
            Cancel
          </button>
          <button type="submit" class="primary">
            Submit
          </button>
        </footer>
      </form>
    </Dialog>
  );
}
