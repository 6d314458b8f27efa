import { isEqual, omit, once } from "es-toolkit";
import { LRUCache } from "lru-cache";
import type { KnownSync } from "../applyset/parents.ts";
import { likelyNamespaces, unreadDeclaration, type Aim } from "../claims/declaration.ts";
import { wantOf, type Basis, type Freshness } from "../claims/question.ts";
import type { ClusterFacts } from "../model/cluster-facts.ts";
import { canonicalJson } from "../model/digest.ts";
import { asSyncError, SyncError } from "../model/errors.ts";
import { listAt, textAt } from "../model/json.ts";
import { formatSyncOrigin, isGenerated, originIn, type SyncOrigin } from "../model/sync-origin.ts";
import { printable } from "../model/text.ts";
import { joinScopes } from "../objects/placement.ts";
import { allWithin } from "../render/generate/settings.ts";
import { MOST_SETS } from "../render/generate/sets.ts";
import { describe } from "../settings/file.ts";
import { stepSchema } from "../settings/order.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { fillTemplate, folderParameters, type Parameters } from "../settings/templates.ts";
import { filledIn, generatedSync, type Generating } from "../settings/validate.ts";
import { isSameRepository } from "../source/git/repo-name.ts";
import { displayUrl } from "../source/git/url.ts";
import { TrackedRef, type Head, type RefSurroundings } from "../source/ref.ts";
import type { Progress } from "../state/report.ts";
import { abortable } from "../time/waits.ts";
import type { Job, JobRun, WorkQueue } from "../time/work-queue.ts";
import { wouldMatch } from "./folders.ts";
import type { KnownClusters } from "./known-clusters.ts";
import { parametersOf } from "./parameters.ts";
import type { Candidate, Peek, Problem, SyncProvider } from "./provider.ts";

interface Read {
  /** Empty if it reads neither folders nor files. */
  readonly commitId: string;
  readonly clusters: readonly ClusterFacts[] | undefined;
  readonly sets: readonly Parameters[];
}

export type ClusterSource = Pick<KnownClusters, "all" | "failure" | "start" | "refresh">;

/** The syncs of one generator, by the newest commit that could be read. */
export class SyncGenerator implements SyncProvider {
  readonly written: Generating;
  /** Those for made-up parameters. */
  readonly settings: SyncSettings;
  readonly ref: TrackedRef;
  failure: SyncError | undefined;
  /** Set if it has `clusters`. */
  readonly #clusters: ClusterSource | undefined;
  readonly #readsGit: boolean;
  readonly #label: string;
  readonly #onChange: () => void;
  readonly #signal: AbortSignal;
  readonly #job: Job;
  /** A set of parameters keeps its candidate, and so its sync keeps its settings. */
  readonly #candidates = new LRUCache<string, Candidate, Parameters>({
    maxSize: 2 * MOST_SETS,
    sizeCalculation: () => 1,
    memoMethod: (_, __, { context }) => this.#candidate(context),
  });
  #read: Read | undefined;
  #reading = Promise.resolve();

  constructor(
    written: Generating,
    around: RefSurroundings & { readonly queue: WorkQueue; readonly clusters: ClusterSource },
    onChange: () => void,
  ) {
    this.written = written;
    this.settings = written.sample;
    this.#clusters = written.perCluster && around.clusters;
    this.#readsGit = allWithin(written.of).some(({ folders, files }) => folders ?? files);
    const subjects = allWithin(written.of).flatMap(
      (it) => it.folders ?? it.files ?? (it.list ? "a list" : it.clusters ? "clusters" : []),
    );
    this.#label = printable(`the generator for ${subjects.join(", ")} in ${displayUrl(this.settings.repo)}`);
    this.ref = new TrackedRef(this.settings, around, () => void this.start());
    this.#onChange = onChange;
    this.#signal = around.signal;
    this.#job = around.queue.job(this.#label, (run) => this.#readHead(run));
  }

  get problem(): Problem | undefined {
    return this.failure && this.problemWith(this.failure);
  }

  problemWith({ message }: SyncError): Problem {
    return { reason: "GeneratorFailed", message: `Cannot run ${this.#label}: ${message}` };
  }

  list(): Candidate[] | undefined {
    return this.#read && this.#candidatesOf(this.#read.sets);
  }

  start(): Promise<void> {
    this.#job.restart(0, "soon");
    return (this.#reading = this.#job.run("soon"));
  }

  /** Resolves once it has caught up with this poll. */
  hear(head: Head, polledMs: number): Promise<void> {
    const isNews = this.ref.hear(head, polledMs);
    if (!this.#readsGit) return this.#reading;
    return isNews || (this.failure && !this.#job.isBusy && !this.ref.isFailing) ? this.start() : this.#reading;
  }

  async refresh(notBeforeMs: number): Promise<void> {
    // Guard: a sync is not retired by what a watch has said of its cluster's labels.
    await this.#clusters?.refresh(notBeforeMs);
    await (this.#readsGit
      ? this.hear(await this.ref.list(notBeforeMs).catch(asSyncError), notBeforeMs)
      : this.#reading);
  }

  noticeClusters(): void {
    if (this.#clusters) this.#reading = this.#job.run("soon");
  }

  /** The commit that takes an object out of one folder may put it into a new one, whose sync does not exist yet. */
  async peek(basis: Basis | undefined, freshness: Freshness, statuses: () => readonly KnownSync[]): Promise<Peek> {
    try {
      const { notBeforeMs } = wantOf(this.settings, basis, freshness);
      const { sets } = await this.#readAt(this.#readsGit ? await this.ref.peek(notBeforeMs) : "");
      // Guard: a folder that no poll has shown yet may declare a stale member.
      if (isEqual(sets, this.#read?.sets)) return {};
      return { candidates: this.#candidatesOf(sets) };
    } catch {
      // Syncs that a generator made before this process started have statuses, and nothing lists them.
      const past = joinScopes(...statuses().flatMap((it) => (isGenerated(it.declaredBy) ? [it.scope] : [])));
      // Guard: a generator that has never been read may deploy wherever it aims.
      const namespaces = this.#read ? [] : likelyNamespaces(this.#aim, past);
      const unread = { why: "Unreadable", namespaces, anythingFrom: [this.settings.repo] } as const;
      return { unlisted: unreadDeclaration(`of ${this.#label}`, unread) };
    }
  }

  mayHaveDeclared(origin: SyncOrigin | undefined, { repo, ref, path }: Progress["source"]): boolean {
    const isSameRef = ref === this.settings.ref && isSameRepository(repo, displayUrl(this.settings.repo));
    const { folders } = this.written;
    return isSameRef && (folders.length > 0 ? wouldMatch(path, folders) : isGenerated(origin));
  }

  close(): void {
    void this.#job.close();
    this.ref.inputs.close();
  }

  /** The namespaces that its settings give every one of its syncs, whatever the folder. */
  get #aim(): Aim {
    const { template } = this.written;
    const { targetNamespace, kustomize } = this.settings;
    return {
      targetNamespace: textAt(template, "targetNamespace") === targetNamespace ? targetNamespace : "default",
      kustomize: textAt(template, "kustomize", "namespace") === kustomize?.namespace ? kustomize : undefined,
    };
  }

  async #readHead({ signal, isRetry }: JobRun): Promise<void> {
    const read = async (): Promise<Read> => {
      await this.#clusters?.start();
      if (this.#clusters?.failure) throw this.#clusters.failure;
      if (!this.#readsGit) return this.#readAt("");
      if (isRetry && this.ref.isFailing) await this.ref.poll(performance.now());
      return this.#readAt(await this.ref.head());
    };
    const result = await abortable(read().catch(asSyncError), signal);
    const before = [this.#read?.sets, this.failure?.message];
    this.failure = result instanceof SyncError ? result : undefined;
    if (!(result instanceof SyncError)) this.#read = result;
    // The next poll may be hours away.
    if (this.failure?.retry && this.failure !== this.#clusters?.failure) this.#job.retry("soon");
    else this.#job.forgetFailures();
    if (!isEqual(before, [this.#read?.sets, this.failure?.message])) this.#onChange();
  }

  async #readAt(commitId: string): Promise<Read> {
    const { written, ref } = this;
    const clusters = this.#clusters?.all;
    if (this.#clusters && !clusters) throw this.#clusters.failure ?? new Error("the clusters are not listed yet");
    if (commitId === this.#read?.commitId && clusters === this.#read.clusters) return this.#read;
    const open = once(() => ref.source.open(commitId, this.#signal));
    const all = await parametersOf(written, open, clusters ?? [], this.#signal);
    const sets = written.folders.length > 0 ? all.map(({ path = "" }) => folderParameters(path)) : all;
    return { commitId, clusters, sets };
  }

  #candidatesOf(sets: readonly Parameters[]): Candidate[] {
    return sets.map((context) => this.#candidates.memo(canonicalJson(context), { context }));
  }

  /** Other parameters may be edited while the sync stays the same. */
  #originOf(set: Parameters): SyncOrigin {
    if (this.written.folders.length > 0) return { type: "folder", name: printable(set.path ?? "") };
    const name = textAt(filledIn(this.written, set).entry, "name");
    const { cluster, "cluster.own": isOwn } = set;
    return this.#clusters && cluster !== undefined
      ? originIn(printable(name ?? ""), printable(cluster), isOwn === "true")
      : { type: "entry", name: printable(name || canonicalJson(set)) };
  }

  #candidate(set: Parameters): Candidate {
    const isFolder = this.written.folders.length > 0;
    const origin = this.#originOf(set);
    const settings = generatedSync(this.written, set);
    if (!Array.isArray(settings)) return { origin, settings };
    const mended = this.#clusters ? "the cluster's labels" : "its parameters";
    const remedy = isFolder ? 'Rename the folder, or leave it out with "!"' : `Correct ${mended}, or the template`;
    const message = `No sync can be made for ${formatSyncOrigin(origin)}: ${settings.map(describe).join("; ")}. ${remedy}.`;
    const template = { ...omit(this.written.template, ["labels", "dependsOn", "promoteFrom"]), name: "refused" };
    const meant = generatedSync({ ...this.written, template }, set);
    const error = new SyncError("InvalidDefinition", message);
    const step = stepSchema.safeParse(filledIn(this.written, set).entry.step).data;
    if (!Array.isArray(meant)) return { origin, error, meant, step, tenancies: [] };
    const fence = listAt(fillTemplate(template, set).entry, "allowedNamespaces").filter((it) => typeof it === "string");
    return {
      origin,
      error,
      step,
      tenancies: [fence.length > 0 ? { allowedNamespaces: fence.filter(Boolean) } : undefined],
    };
  }
}
