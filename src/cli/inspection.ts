import { EventEmitter, once } from "node:events";
import { isEqual, uniq } from "es-toolkit";
import { LocatedTree, locationOf } from "../inspect/located-tree.ts";
import { asReported } from "../inspect/observation.ts";
import { mayHavePods } from "../inspect/tree.ts";
import { placed, typedRef, type Placed } from "../inspect/triage.ts";
import { clusterNowMs } from "../kube/clock.ts";
import type { Cluster } from "../kube/cluster.ts";
import { UsageError } from "../model/errors.ts";
import type { GroupKind } from "../model/identity.ts";
import { printable } from "../model/text.ts";
import type { Board } from "../steer/board.ts";
import { parseDuration } from "../time/duration.ts";
import { rest, untilDeadline } from "../time/waits.ts";
import { withBoard } from "./board.ts";
import { optionalSettings, type Flags } from "./flags.ts";
import type { InspectFlags } from "./inspect-options.ts";
import { say } from "./terminal.ts";

/** A sync's objects at one moment, with all their pods. */
export interface Sight {
  readonly nodes: readonly Placed[];
  readonly cluster: Cluster;
  /** Whether some could not be listed. */
  readonly isPartial: boolean;
}

interface Wanted {
  readonly watch: boolean;
  readonly kinds?: (kind: GroupKind) => boolean;
}

const PACE_MS = 100;
const LONGEST_LISTING_MS = 60_000;

/** One sync as `logs` and `events` look at it. It says on standard error what is in the way. */
export class Inspection {
  readonly #changes = new EventEmitter();
  readonly #tree: LocatedTree;
  readonly #location: ReturnType<typeof locationOf>;
  #hasChanged = false;
  #said: readonly string[] = [];

  /** `signal` fires on Ctrl-C, and when the reader of the output has gone. */
  constructor(
    readonly board: Board,
    readonly sync: string,
    readonly signal: AbortSignal,
    open: (location: ReturnType<typeof locationOf>, onChange: () => void) => LocatedTree,
  ) {
    const view = board.get(sync);
    if (view?.unreadable) throw new Error(view.unreadable);
    this.#location = view && locationOf(view);
    this.#tree = open(this.#location, this.wake);
    board.listen(this.wake);
  }

  /** Undefined while it is out of reach. */
  readonly cluster = (): Cluster | undefined => this.#tree.cluster;

  readonly wake = (): void => {
    this.#hasChanged = true;
    this.#changes.emit("change");
  };

  /** Waits until everything is listed, and `look` has something to see in it. */
  async first<T>(look: (sight: Sight) => T | undefined): Promise<T> {
    const wait = async (signal: AbortSignal): Promise<T> => {
      for (;;) {
        const sight = this.#see(true);
        const found = sight && look(sight);
        if (found !== undefined) return found;
        await this.#change(signal);
      }
    };
    const found = await untilDeadline(wait, LONGEST_LISTING_MS, this.signal);
    if (found === undefined)
      throw new Error(`The cluster has not listed the objects in ${LONGEST_LISTING_MS / 1000} s.`);
    return found;
  }

  /** Shows each later state, until the signal fires. */
  async follow(show: (sight: Sight) => Promise<void> | void): Promise<void> {
    while (await rest(PACE_MS, this.signal)) {
      await this.#change(this.signal);
      const sight = this.#see(false);
      if (sight) await show(sight);
    }
  }

  close(): void {
    this.#tree.close();
  }

  async #change(signal: AbortSignal): Promise<void> {
    if (!this.#hasChanged) await once(this.#changes, "change", { signal });
    this.#hasChanged = false;
  }

  #see(isFirst: boolean): Sight | undefined {
    const view = this.board.get(this.sync);
    if (!view) throw new Error(`The sync ${this.sync} has been removed.`);
    if (!isEqual(locationOf(view), this.#location))
      throw new Error(`The sync ${this.sync} has moved to another cluster. Run the command again.`);
    const { nodes, notes, isComplete, obstacle } = this.#tree.snapshot();
    if (obstacle && isFirst) throw new Error(obstacle);
    const outage = obstacle ?? this.board.problem?.message;
    const remarks = [...(outage ? [`Out of date: ${outage}`] : []), ...notes];
    if (outage || isComplete) {
      for (const remark of remarks) if (!this.#said.includes(remark)) say(printable(remark, 2000));
      if (this.#said.length > 0 && remarks.length === 0) say("Up to date again.");
      this.#said = remarks;
    }
    const cluster = this.cluster();
    if (!isComplete || !cluster) return undefined;
    return { nodes: placed(asReported(nodes, view)), cluster, isPartial: notes.length > 0 };
  }
}

export async function withInspection(
  flags: Flags,
  wanted: string,
  { watch, kinds }: Wanted,
  work: (inspection: Inspection) => Promise<void>,
): Promise<void> {
  const settings = await optionalSettings(flags);
  await withBoard(flags, { names: [wanted], watch }, async (board, stop, home, [sync = wanted]) => {
    const closed = new AbortController();
    process.stdout.once("error", () => closed.abort());
    const signal = AbortSignal.any([stop, closed.signal]);
    const viewer = { board, kubeconfig: flags.kubeconfig, settings };
    const inspection = new Inspection(board, sync, signal, (location, onChange) => {
      return new LocatedTree(viewer, home, sync, location, onChange, kinds);
    });
    try {
      await Promise.all([home.discovery.refresh(), work(inspection)]);
    } catch (error) {
      // That is how following ends, and a reader such as `head` has what it wanted.
      if (!signal.aborted || (stop.aborted && !watch)) throw stop.aborted ? stop.reason : error;
    } finally {
      inspection.close();
    }
  });
}

/** What a shell may offer as the object. */
export async function objectsOf(sync: string, needsPods: boolean, flags: Flags): Promise<string[]> {
  let names: string[] = [];
  await withInspection(flags, sync, { watch: false, ...(needsPods && { kinds: mayHavePods }) }, async (inspection) => {
    names = await inspection.first(({ nodes }) => uniq(nodes.map(typedRef)));
  });
  return names;
}

/** The start that `--since` names, by the cluster's clock. */
export function sinceMsOf({ since }: InspectFlags): number | undefined {
  if (since === undefined) return undefined;
  const agoMs = parseDuration(since);
  const sinceMs =
    agoMs === undefined ? Date.parse(/^\d{4}-\d\d-\d\d/.test(since) ? since : "") : clusterNowMs() - agoMs;
  if (Number.isNaN(sinceMs))
    throw new UsageError(
      `--since must be a duration such as 10m, or a time such as 2026-05-01T03:00:00Z, not "${since}".`,
    );
  return Math.max(0, sinceMs);
}
