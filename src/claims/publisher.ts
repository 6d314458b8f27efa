import { isSuspended, pinOf, promotedOf } from "../applyset/marks.ts";
import type { KnownSync } from "../applyset/parents.ts";
import { withHooks, type DesiredSet } from "../desired/desired.ts";
import type { Discovery } from "../kube/discovery.ts";
import { asSyncError, type FailureReason } from "../model/errors.ts";
import { keyOf } from "../model/identity.ts";
import { commitOf } from "../model/source-id.ts";
import type { Revision } from "../model/revision.ts";
import { joinScopes, locator } from "../objects/placement.ts";
import type { Loaded, Renders } from "../render/renders.ts";
import { eachSource } from "../render/sources/each.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { abortable } from "../time/waits.ts";
import type { Job, WorkQueue } from "../time/work-queue.ts";
import { declarationOfSet, likelyNamespaces, type Declaration } from "./declaration.ts";
import { wantOf, type Basis, type Freshness, type Want } from "./question.ts";

export interface PublisherParts {
  readonly settings: SyncSettings;
  readonly renders: Renders;
  readonly discovery: Discovery;
  /** The agent's own. */
  readonly namespace: string;
  readonly queue: WorkQueue;
  /** What its status says, if it has one. */
  readonly status: () => Promise<Pick<KnownSync, "controls" | "scope"> | undefined>;
  /** Lends the settings that a pin names. */
  readonly withPinned: <T>(
    pin: Revision,
    work: (pinned: Pick<PublisherParts, "settings" | "renders">) => Promise<T>,
  ) => Promise<T>;
  /** For a sync that runs here. */
  readonly target?: { readonly desired: DesiredSet; giveUpAllBut(declared: { has(key: string): boolean }): void };
}

interface Publication {
  readonly notBeforeMs: number;
  readonly madeMs: number;
  /** At its pin, if it has one, and at the tip of its ref, which it will go on to. */
  readonly newest: Declaration;
  /** At its pin, or else at that tip. */
  readonly goal: Declaration;
  /** By id: the same, with what that commit declares. */
  readonly withCommit: Map<string, Declaration>;
}

export interface Published extends Pick<Publication, "newest" | "goal"> {
  /** The newest declaration, with that of the asker's commit. */
  readonly sinceBasis: Declaration;
}

const OUTAGES = new Set<FailureReason>([
  "RepoUnreachable",
  "RepoAuthFailed",
  "HostKeyRefused",
  "CacheUnusable",
  "InternalError",
]);
/** Long enough for all the syncs that one commit makes prune. */
const KEEP_MS = 5000;

/**
 * Publishes what one sync declares. It does so on the sync's own turn in the queue, and from the sync's own render.
 * Only a sync that is not at the commit, as when it is suspended or pinned, renders anything for it.
 */
export class Publisher {
  readonly settings: SyncSettings;
  readonly #parts: PublisherParts;
  readonly #wants = new Set<Want>();
  readonly #job: Job;
  #publication: Publication | undefined;
  #isClosed = false;

  constructor(parts: PublisherParts) {
    this.settings = parts.settings;
    this.#parts = parts;
    this.#job = parts.queue.job(parts.settings.repo, () => this.#publish());
  }

  /** Waits until it has published as far as the question needs. Undefined if it is closed first. */
  async published(basis: Basis | undefined, freshness: Freshness, signal: AbortSignal): Promise<Published | undefined> {
    const want = wantOf(this.settings, basis, freshness);
    const known = this.#isCurrent ? this.#read(want) : undefined;
    if (known) return known;
    this.#wants.add(want);
    try {
      do await abortable(this.#job.run("soon"), signal);
      while (!this.#isClosed && !this.#read(want));
      return this.#read(want);
    } finally {
      this.#wants.delete(want);
    }
  }

  /** The sync is about to lose those of its members that this lacks. */
  giveUpAllBut({ objects }: Declaration): void {
    this.#parts.target?.giveUpAllBut(objects);
  }

  close(): void {
    this.#isClosed = true;
    void this.#job.close();
  }

  get #isCurrent(): boolean {
    const madeMs = this.#publication?.madeMs ?? -Infinity;
    return madeMs >= this.#parts.renders.ref.heardMs && performance.now() < madeMs + KEEP_MS;
  }

  #read({ notBeforeMs, commitId }: Want): Published | undefined {
    if (!this.#publication || this.#publication.notBeforeMs < notBeforeMs) return undefined;
    const { newest, goal, withCommit } = this.#publication;
    const sinceBasis = commitId === undefined ? newest : withCommit.get(commitId);
    return sinceBasis && { newest, goal, sinceBasis };
  }

  async #publish(): Promise<void> {
    const wants = [...this.#wants];
    if (wants.length === 0) return void (this.#publication = undefined);
    const { renders } = this.#parts;
    const [notBeforeMs, madeMs] = [Math.max(...wants.map((it) => it.notBeforeMs)), performance.now()];
    const status = await this.#parts.status();
    const at = (id: Promise<string>, isKept: boolean): Promise<Declaration> => this.#declarationAt(id, isKept, status);

    // A later stage is held at what was promoted to it as at a pin.
    const pin = status && (pinOf(status.controls) ?? promotedOf(status.controls));
    const pinned =
      pin &&
      (await this.#parts
        .withPinned(pin, (it) => this.#declarationAt(it.renders.ref.head(pin.commit), true, status, it))
        .catch((error: unknown) => at(Promise.reject(asSyncError(error)), false)));
    const tipId = renders.ref.peek(notBeforeMs);
    const tip = await at(tipId, pinned === undefined);
    const newest = pinned
      ? { ...tip, ...pinned, ...union(tip, pinned), isRendered: tip.isRendered && pinned.isRendered }
      : tip;

    // Judged by two commits, an object that moved to this sync in one and back in the next would seem to be nobody's.
    const [withCommit, reached] = [new Map<string, Declaration>(), await tipId.then(commitOf, () => undefined)];
    for (const want of wants) {
      const { commitId } = want;
      if (commitId === undefined || withCommit.has(commitId) || !this.#wants.has(want)) continue;
      const then = commitId === (reached ?? commitId) ? undefined : await at(Promise.resolve(commitId), false);
      withCommit.set(commitId, then ? { ...newest, ...union(then, newest) } : newest);
    }
    this.#publication = { notBeforeMs, madeMs, newest, goal: pinned ?? tip, withCommit };
    this.#job.addAfter(KEEP_MS, "soon");
  }

  /** If the commit does not render: what the sync last declared, and what that commit's files say. */
  async #declarationAt(
    commitId: Promise<string>,
    isKept: boolean,
    status: Pick<KnownSync, "controls" | "scope"> | undefined,
    { settings, renders }: Pick<PublisherParts, "settings" | "renders"> = this.#parts,
  ): Promise<Declaration> {
    const { discovery, namespace, target } = this.#parts;
    const past = status?.scope ?? joinScopes();
    const hasMembers = past.kinds.length > 0;
    const unrendered = (brokenTexts: readonly string[], isPartial: boolean, isOutage = false): Declaration => {
      const last = declarationOfSet(settings, withHooks(target?.desired ?? new Map()), namespace);
      // Guard: a sync with no files and no members to go by may declare anything from its repository.
      const isUnknown = brokenTexts.length === 0 && !hasMembers;
      // An outage of a repository that another sync has just read is a passing one.
      const anythingFrom = isOutage || isUnknown ? eachSource(settings).map(({ repo }) => repo) : [];
      const unread = { why: "Unreadable", namespaces: likelyNamespaces(settings, past), anythingFrom } as const;
      return {
        ...last,
        isRendered: false,
        hasMembers,
        isInterpreted: settings.lineage !== undefined,
        brokenTexts,
        ...(isPartial && { unread }),
      };
    };

    try {
      const id = await commitId;
      const load = async (): Promise<Loaded> => (isKept && (await renders.tryLoad(id))) || renders.recall(id);
      const manifests = (await load().catch(() => undefined))?.rendered.manifests;
      if (!manifests) {
        const { texts, isPartial } = await renders.texts(id);
        return unrendered(texts, isPartial);
      }
      const locate = locator(manifests, discovery.kind, settings.targetNamespace);
      const objects = manifests.map((manifest) => ({ ...locate(manifest), manifest }));
      const isPaused = settings.suspend === true || (status !== undefined && isSuspended(status.controls));
      return {
        ...declarationOfSet(settings, new Map(objects.map((it) => [keyOf(it), it])), namespace),
        isSuspended: isPaused,
        mayLag: isPaused || mayLag(settings),
      };
    } catch (error) {
      return unrendered([], true, OUTAGES.has(asSyncError(error).reason));
    }
  }
}

function mayLag({ windows, apply, schedule, promoteFrom = [], step }: SyncSettings): boolean {
  return windows.length + promoteFrom.length > 0 || apply === "manual" || schedule !== undefined || step !== undefined;
}

function union(one: Declaration, other: Declaration): Pick<Declaration, "objects" | "configMaps" | "brokenTexts"> {
  return {
    objects: new Map([...one.objects, ...other.objects]),
    configMaps: [...one.configMaps, ...other.configMaps],
    brokenTexts: [...one.brokenTexts, ...other.brokenTexts],
  };
}
