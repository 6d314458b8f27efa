// The objects in a sync's `dependsOn`. They are watched only while a commit waits for them.

import { noop } from "es-toolkit";
import type { Judge } from "../health/assess.ts";
import { judgeByCondition } from "../health/awaited.ts";
import { judgeBy } from "../health/cel.ts";
import type { Discovery } from "../kube/discovery.ts";
import { formatRef, parseKindId } from "../model/identity.ts";
import { isAllowed } from "../model/tenancy.ts";
import { count } from "../model/text.ts";
import type { Monitor } from "../monitor/monitor.ts";
import type { Tracker } from "../monitor/tracker.ts";
import { objectsIn, type AwaitedObject } from "../settings/order.ts";
import type { SyncSettings } from "../settings/schema.ts";
import type { Wait } from "../state/wait.ts";
import type { Job, WorkQueue } from "../time/work-queue.ts";

export interface AwaitedObjectsParts {
  readonly settings: SyncSettings;
  readonly monitor: Monitor;
  readonly discovery: Discovery;
  readonly queue: WorkQueue;
  readonly onChange: () => void;
}

/** How often discovery is asked for a kind that is not served yet. */
const LOOK_MS = { first: 500, longest: 15_000 };

/** Undefined if the object only has to be Healthy. */
function judgeOf({ kind, condition, status = true, expression }: AwaitedObject): Judge | undefined {
  if (expression !== undefined)
    return judgeBy({ kind, current: expression, message: "'its expression does not hold'" });
  const wanted = typeof status === "string" ? status : status ? "True" : "False";
  return condition === undefined ? undefined : judgeByCondition(condition, wanted);
}

export class AwaitedObjects {
  readonly #parts: AwaitedObjectsParts;
  readonly #objects: readonly AwaitedObject[];
  readonly #looking: Job;
  readonly #trackers = new Map<AwaitedObject, Tracker>();
  #pauseMs = LOOK_MS.first;
  /** The kinds that a commit waits for, and that are not served yet. */
  #missing: string[] = [];
  #isAsked = false;

  constructor(parts: AwaitedObjectsParts) {
    this.#parts = parts;
    this.#objects = objectsIn(parts.settings.dependsOn);
    this.#looking = parts.queue.job("apis", () => this.#lookForKinds());
  }

  /** What a new commit has to wait for, if anything. */
  async wait(signal: AbortSignal): Promise<Wait | undefined> {
    if (this.#objects.length === 0) return undefined;
    this.#isAsked = true;
    await this.#parts.discovery.refresh(this.#unserved().length > 0 ? performance.now() - LOOK_MS.first : 0);
    this.#missing = this.#unserved();
    const answers = await Promise.all(this.#objects.map((it) => this.#whyNot(it, signal)));
    const [first, ...others] = answers.filter((it) => it !== undefined);
    if (this.#missing.length > 0) this.#looking.addAfter(this.#pauseMs, "soon");
    const more = others.length > 0 ? ` And for ${count(others.length, "more object")}.` : "";
    return first === undefined ? undefined : { reason: "DependencyNotReady", message: `Waiting for ${first}${more}` };
  }

  /** The watches end unless the pass has asked, and some commit is still held back. */
  passEnded(isHeldBack: boolean): void {
    if (!isHeldBack || !this.#isAsked) this.#stop();
    this.#isAsked = false;
  }

  close(): void {
    this.#stop();
    void this.#looking.close();
  }

  #unserved(): string[] {
    return this.#objects.map(({ kind }) => kind).filter((kind) => !this.#parts.discovery.kind(kind));
  }

  async #whyNot(object: AwaitedObject, signal: AbortSignal): Promise<string | undefined> {
    const { settings, monitor, discovery, onChange } = this.#parts;
    const { kind, name, namespace = settings.targetNamespace } = object;
    const served = discovery.kind(kind);
    const ref = { ...parseKindId(kind), namespace: served?.namespaced === false ? "" : namespace, name };
    const advice = kind.includes(".") ? "" : ' Outside the core group, write it as "Kind.group".';
    if (!served) return `${formatRef(ref)}: the cluster does not serve the kind ${kind}.${advice}`;
    // The watches know a tenant's account, and not its namespaces.
    if (!isAllowed(settings, ref.namespace)) return `${formatRef(ref)}, which is outside "allowedNamespaces".`;
    const known = this.#trackers.get(object);
    const tracker = known ?? monitor.watchOther(ref, judgeOf(object));
    this.#trackers.set(object, tracker);
    const [ailing] = (await tracker.current(signal).finally(() => known ?? tracker.onChange(onChange))).unhealthy;
    return ailing && `${formatRef(ref)}: ${ailing.why.replace(/\.?$/, ".")}`;
  }

  async #lookForKinds(): Promise<void> {
    if (this.#missing.length === 0) return;
    await this.#parts.discovery.refresh(performance.now() - this.#pauseMs / 2).catch(noop);
    this.#pauseMs = Math.min(1.5 * this.#pauseMs, LOOK_MS.longest);
    if (this.#unserved().length < this.#missing.length) this.#parts.onChange();
    else this.#looking.addAfter(this.#pauseMs, "soon");
  }

  #stop(): void {
    for (const tracker of this.#trackers.values()) tracker.close();
    this.#trackers.clear();
    [this.#missing, this.#pauseMs] = [[], LOOK_MS.first];
  }
}
