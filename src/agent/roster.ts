import { isEqual } from "es-toolkit";
import pRetry from "p-retry";
import type { Logger } from "pino";
import type { DeclaredSync } from "../catalog/merge.ts";
import { Controller } from "../controller/controller.ts";
import type { Manager } from "../controller/manager.ts";
import type { Sync } from "../controller/sync.ts";
import { ANNOTATION, statusName } from "../model/names.ts";
import { formatSyncOrigin } from "../model/sync-origin.ts";
import { printable } from "../model/text.ts";
import { setIdOf } from "../objects/hash.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { UNTIL_IT_WORKS } from "../time/backoff.ts";
import { planner } from "./planner.ts";
import { Previewer } from "./previewer.ts";

export interface RosterParts {
  readonly manager: Manager;
  readonly agent: string;
  readonly isOurs: (sync: string) => boolean;
  readonly log: Logger;
  readonly onStart: (settings: SyncSettings) => void;
  /** A sync has wound down, so that its successor can start. */
  readonly onStopped: () => void;
}

interface Running {
  declared: DeclaredSync;
  readonly controller: Controller;
  readonly previewer: Previewer;
}

/** The syncs that this process runs. One whose settings are the same is left alone; any other starts anew from its status. */
export class Roster {
  readonly #parts: RosterParts;
  readonly #running = new Map<string, Running>();
  readonly #stopping = new Set<string>();
  /** Those whose status still names this process as its writer, since they are about to start anew. */
  readonly #stopped = new Map<string, Sync>();
  #declared: ReadonlyMap<string, DeclaredSync> = new Map();

  constructor(parts: RosterParts) {
    this.#parts = parts;
  }

  get controllers(): Controller[] {
    return Array.from(this.#running.values(), ({ controller }) => controller);
  }

  isBusyWith(name: string): boolean {
    return this.#running.has(name) || this.#stopping.has(name);
  }

  /** `isFree` says whether a sync that is not running may start. True if the controllers are now different. */
  follow(declared: ReadonlyMap<string, DeclaredSync>, isFree: (name: string) => boolean): boolean {
    const { manager, isOurs } = this.#parts;
    this.#declared = declared;
    this.#releaseUnwanted();
    let isChanged = false;
    for (const [name, running] of this.#running) {
      const next = isOurs(name) ? declared.get(name) : undefined;
      const isSame = isEqual(next?.settings, running.declared.settings);
      if (next && isSame && !running.controller.sync.destination.isSpent) this.#amend(running, next);
      else {
        isChanged = true;
        void this.#stop(name, running);
      }
    }

    const due = [...declared].filter(([name]) => isOurs(name) && !this.isBusyWith(name) && isFree(name));
    if (due.length === 0) return isChanged;
    for (const [name, { settings }] of due) {
      const { search, members } = manager.destinations.of(settings);
      search.forget();
      members.addSet(setIdOf(manager.namespace, statusName(name)));
    }
    for (const running of due.map(([, it]) => this.#add(it))) this.#start(running);
    return true;
  }

  async windDown(): Promise<void> {
    await Promise.allSettled(Array.from(this.#running.values(), close));
  }

  #add(declared: DeclaredSync): Running {
    const { manager, onStart } = this.#parts;
    const { settings } = declared;
    const controller = new Controller(manager, settings, planner);
    const running = { declared, controller, previewer: new Previewer(manager, controller.sync) };
    this.#mark(controller.sync, declared);
    onStart(settings);
    this.#stopped.delete(settings.name);
    this.#running.set(settings.name, running);
    return running;
  }

  #start({ controller, previewer }: Running): void {
    let told = "";
    controller.start({
      onActivity: () => previewer.check(),
      onResult: () => void (told = ""),
      onError: ({ reason, message }) => {
        if (message !== told)
          this.#parts.log.error({ sync: controller.sync.settings.name, reason }, "%s", printable(message));
        told = message;
      },
    });
  }

  #mark(sync: Sync, { origin, objection, settings: { onRemoval, prune, suspend } }: DeclaredSync): void {
    // Guard: a sync that its settings suspend is not pruned.
    const isFrozen = suspend === true;
    const stays = onRemoval === "orphan" || (onRemoval === "prune" && (!prune || isFrozen));
    sync.objection = objection;
    sync.parent.marks = {
      [ANNOTATION.agent]: this.#parts.agent,
      [ANNOTATION.declaredBy]: formatSyncOrigin(origin),
      [ANNOTATION.wasDeclaredBy]: undefined,
      [ANNOTATION.renamedTo]: undefined,
      [ANNOTATION.onRemoval]: stays ? undefined : onRemoval,
    };
  }

  #amend(running: Running, next: DeclaredSync): void {
    const { origin, objection } = running.declared;
    running.declared = next;
    if (isEqual(origin, next.origin) && objection?.message === next.objection?.message) return;
    this.#mark(running.controller.sync, next);
    running.controller.wake();
  }

  async #stop(name: string, running: Running): Promise<void> {
    this.#running.delete(name);
    this.#stopping.add(name);
    await close(running);
    this.#stopping.delete(name);
    const { sync } = running.controller;
    // Its members there are no longer this process's business, and may be many.
    if (this.#declared.get(name)?.settings.cluster !== sync.settings.cluster)
      sync.destination.members.removeSet(sync.parent.setId);
    this.#stopped.set(name, sync);
    this.#releaseUnwanted();
    this.#parts.onStopped();
  }

  /** Another shard waits for as long as a status names our Lease. */
  #releaseUnwanted(): void {
    for (const [name, sync] of this.#stopped)
      if (!this.#parts.isOurs(name) || !this.#declared.has(name)) void this.#release(name, sync);
  }

  async #release(name: string, { parent, destination }: Sync): Promise<void> {
    const { manager, onStopped } = this.#parts;
    const { signal } = manager;
    this.#stopped.delete(name);
    this.#stopping.add(name);
    destination.members.removeSet(parent.setId);
    await pRetry(() => parent.resign({ signal }), { ...UNTIL_IT_WORKS, signal }).catch(() => undefined);
    this.#stopping.delete(name);
    onStopped();
  }
}

async function close({ controller, previewer }: Running): Promise<void> {
  await Promise.all([previewer.close(), controller.close()]);
}
