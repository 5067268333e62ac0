import { useEffect, useState } from "preact/hooks";
import { type Answer, type ApiError, changesMade, connection, read } from "./api.js";
import { useShared } from "./shared-value.js";

/** A slow answer is followed by a rest this many times as long, so an open page never takes much of the server. */
const REST_FACTOR = 4;
const LONGEST_REST_MS = 5000;

export interface Polled<Data> {
  /** The latest answer. It outlasts a change of path or a lost connection, so that views do not flicker. */
  data?: Data;
  /** The path that gave it. */
  path?: string;
  error?: ApiError;
}

/**
 * Keeps an answer fresh while the page is visible. Polling costs the same at any rate of jobs, unlike a stream of
 * events, and holds none of the six connections that a browser's tabs share for each host.
 */
export function usePolled<Data>(path: string, intervalMs: number): Polled<Data> {
  const [polled, setPolled] = useState<Polled<Data>>({});
  const changes = useShared(changesMade);

  useEffect(() => {
    const controller = new AbortController();
    const { signal } = controller;
    let timer: number | undefined;
    let last: Answer | undefined;

    const poll = async (): Promise<void> => {
      const began = performance.now();
      try {
        const answer = await read(path, last, signal);
        if (signal.aborted) return;
        if (answer) setPolled({ data: JSON.parse(answer.text), path });
        last = answer ?? last;
      } catch (error) {
        if (signal.aborted) return;
        last = undefined;
        // A lost connection has its own banner.
        if (connection.value !== "lost") setPolled((before) => ({ ...before, error: error as ApiError }));
      }
      const restMs = Math.min(LONGEST_REST_MS, REST_FACTOR * (performance.now() - began));
      timer = window.setTimeout(pollWhenVisible, Math.max(intervalMs, restMs));
    };
    const pollWhenVisible = (): void => {
      if (document.hidden) document.addEventListener("visibilitychange", poll, { once: true, signal });
      else void poll();
    };

    void poll();
    return () => {
      controller.abort();
      clearTimeout(timer);
    };
  }, [path, intervalMs, changes]);

  return polled;
}
