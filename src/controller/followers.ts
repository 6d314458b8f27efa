import { groupBy, uniq } from "es-toolkit";
import { followedIn } from "../applyset/marks.ts";
import type { Parents } from "../applyset/parents.ts";
import { statusName } from "../model/names.ts";
import { soakMsOf } from "../reconcile/waits.ts";
import type { Settings, SyncSettings } from "../settings/schema.ts";
import { CATALOG } from "../state/wait.ts";
import type { SyncStates } from "./sync-states.ts";

interface Place {
  readonly parents: Parents;
  readonly states: SyncStates;
  readonly fleet: () => { readonly settings: Settings };
}

const NONE: readonly number[] = [];

/** Which soaks the later stages and steps ask of each sync. Those of other agents say so on their statuses. */
export class Followers {
  readonly #place: Place;
  readonly #listeners = new Set<() => void>();
  /** The annotation of each status that has one, by the name of that. */
  readonly #written = new Map<string, string>();
  #known: { readonly of: Settings; readonly soaks: ReadonlyMap<string, readonly number[]> } | undefined;

  constructor(place: Place) {
    this.#place = place;
    const tell = (): void => this.#listeners.forEach((it) => it());
    place.states.watch([CATALOG], Infinity, tell);
    place.parents.listen((name) => {
      const text = place.parents.get(name.slice(0, -statusName("").length))?.controls.promoteFrom;
      if (!name.endsWith(statusName("")) || text === this.#written.get(name)) return;
      if (text === undefined) this.#written.delete(name);
      else this.#written.set(name, text);
      // A thousand new stages ask nothing that the settings have not asked already.
      const isKnown = followedIn(text).every(({ sync, soakMs }) => this.#known?.soaks.get(sync)?.includes(soakMs));
      if (text !== undefined && isKnown) return;
      this.#known = undefined;
      tell();
    });
  }

  /** The shortest first. Empty if no other sync goes by this one. */
  soaksOf(sync: string): readonly number[] {
    const { settings } = this.#place.fleet();
    if (this.#known?.of !== settings) this.#known = { of: settings, soaks: this.#gather(settings.syncs) };
    return this.#known.soaks.get(sync) ?? NONE;
  }

  /** Hears when the answers may have changed. Answers with the way to stop. */
  listen(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  #gather(syncs: readonly SyncSettings[]): Map<string, number[]> {
    const stages = syncs.flatMap((it) => (it.promoteFrom ?? []).map((sync) => ({ sync, soakMs: soakMsOf(it) })));
    const members = syncs.flatMap((it) => (it.step ? { ...it.step, sync: it.name, soakMs: soakMsOf(it) } : []));
    const steps = Object.values(groupBy(members, ({ of }) => ` ${of}`)).flatMap((all) => {
      const lastSteps = new Map<number, number>([[0, Infinity]]);
      for (const { soakMs, index } of all) lastSteps.set(soakMs, Math.max(index, lastSteps.get(soakMs) ?? 0));
      return [...lastSteps].flatMap(([soakMs, last]) =>
        all.filter(({ index }) => index < last).map(({ sync }) => ({ sync, soakMs })),
      );
    });
    const soaks = new Map<string, number[]>();
    for (const { sync, soakMs } of [...stages, ...steps, ...[...this.#written.values()].flatMap(followedIn)])
      soaks.set(
        sync,
        uniq([...(soaks.get(sync) ?? []), soakMs]).toSorted((a, b) => a - b),
      );
    return soaks;
  }
}
