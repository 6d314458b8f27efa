/** Counts by labels, with no metrics library, so that a process that serves no metrics loads none. */
export class Tally<Label extends string> {
  readonly #counts = new Map<string, { readonly labels: Record<Label, string>; amount: number }>();

  add(labels: Record<Label, string>, amount = 1): void {
    const key = Object.values(labels).join("\0");
    const known = this.#counts.get(key);
    if (known) known.amount += amount;
    else this.#counts.set(key, { labels, amount });
  }

  get counts(): Iterable<{ readonly labels: Record<Label, string>; readonly amount: number }> {
    return this.#counts.values();
  }
}

export const apiRequests = new Tally<"method" | "code">();
export const clusterRequests = new Tally<"cluster" | "code">();
export const gitRequests = new Tally<"operation" | "result">();
export const pushWebhooks = new Tally<"result">();
export const notifications = new Tally<"target" | "result">();
export const statusWrites = new Tally<"checkpoint">();

/** Requests to other clusters are counted apart, so that one which is down does not pass for a fault of the agent's own. */
export function countRequest(cluster: string | undefined, method: string, code: string): void {
  if (cluster === undefined) apiRequests.add({ method, code });
  else clusterRequests.add({ cluster, code });
}
