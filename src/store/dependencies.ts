/** The jobs that unfinished ones name in `after`, each with a count of those that do. */
export class Dependencies {
  readonly #dependents = new Map<number, number>();

  has(seq: number): boolean {
    return this.#dependents.has(seq);
  }

  hold(seqs: readonly number[] | null): void {
    if (seqs) for (const seq of seqs) this.#dependents.set(seq, (this.#dependents.get(seq) ?? 0) + 1);
  }

  release(seqs: readonly number[] | null): void {
    if (!seqs) return;
    for (const seq of seqs) {
      const left = (this.#dependents.get(seq) as number) - 1;
      if (left > 0) this.#dependents.set(seq, left);
      else this.#dependents.delete(seq);
    }
  }
}
