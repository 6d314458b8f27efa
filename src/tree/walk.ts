import { memoize, uniqBy } from "es-toolkit";
import pMap from "p-map";
import { withListing } from "../catalog/catalog.ts";
import { mergeWithCopies } from "../catalog/merge.ts";
import type { Candidate } from "../catalog/provider.ts";
import type { ClusterListing } from "../model/cluster-facts.ts";
import { canonicalJson, shortDigest } from "../model/digest.ts";
import { asSyncError, SyncError } from "../model/errors.ts";
import { formatRef, keyOf, type ObjectRef } from "../model/identity.ts";
import { isCopy } from "../model/interpreted.ts";
import { formatSyncOrigin, type SyncOrigin } from "../model/sync-origin.ts";
import { listSome } from "../model/text.ts";
import { deletionPolicy, ignoreMarker, markersOf } from "../objects/markers.ts";
import type { Loaded } from "../render/renders.ts";
import type { Settings, SyncSettings } from "../settings/schema.ts";
import { declarationsIn, type Declaration } from "./declarations.ts";
import type { DeclaredInputs } from "./declared-inputs.ts";
import { isAtOrBelow, type Tree, type TreeNode } from "./tree.ts";

/** What the settings lead to, before any sync is read. */
export interface Generated {
  /** What their generators give. */
  readonly candidates: readonly Candidate[];
  readonly clusters?: ClusterListing | undefined;
}

export const NOTHING_GENERATED: Generated = { candidates: [], clusters: { all: [], assumesRest: true } };

export interface Walk<Output extends Loaded> {
  readonly written: Settings;
  readonly generated: Generated;
  /** How things stood before. A declaration lasts until something prunes it, and a name stays with its holder. */
  readonly earlier?: Tree | undefined;
  /** Once this sync is found, only it, those below it and `also` are read. */
  readonly focus?: string | undefined;
  readonly also?: string | undefined;
  /** It is told of each output. A sync is read again once a later one turns out to declare its input. */
  readonly declared?: DeclaredInputs | undefined;
  readonly read: (sync: SyncSettings) => Promise<Output & { readonly unknowns?: { readonly hasMadeUp: boolean } }>;
  readonly mayWrite: (sync: SyncSettings, ref: ObjectRef) => Promise<boolean>;
  readonly signal: AbortSignal;
}

/** What came of reading one sync. */
interface Reading<Output> {
  readonly name: string;
  readonly output: Output | SyncError;
  readonly declarations: readonly Declaration[];
  readonly problems: readonly string[];
}

export const SYNCS_AT_ONCE = 8;
const MOST_ROUNDS = 200;
/** A sync may draw a random value for its own input, and so never come to rest. */
const MOST_REREADS = 8;
const MOST_SYNCS = 20_000;

export const digestOf = memoize((sync: SyncSettings): string => shortDigest(canonicalJson(sync), 32));

/** Reads the syncs of the settings, then those that their output declares, until nothing changes. It applies nothing. */
export function walkTree<Output extends Loaded>(walk: Walk<Output>): Promise<Tree<Output>> {
  return new Walker(walk).run();
}

/** The tree that these declarations make, with nothing read. */
export function listTree(written: Settings, generated: Generated, standing: readonly Declaration[]): Tree {
  return treeOf(written, generated, standing, (it) => it.under(written), undefined, new Map());
}

class Walker<Output extends Loaded> {
  readonly #walk: Walk<Output>;
  /** By the digest of the settings. */
  readonly #readings = new Map<string, Reading<Output>>();
  /** Earlier declarations that their parent was seen to drop. One that declared its own parent must not come back. */
  readonly #pruned = new Set<Declaration>();
  readonly #candidateOf = memoize((it: Declaration) => it.under(this.#walk.written));
  #rereads = 0;

  constructor(walk: Walk<Output>) {
    this.#walk = walk;
  }

  async run(): Promise<Tree<Output>> {
    const { signal } = this.#walk;
    let tree = this.#treeOf([]);
    // Git goes first, so that no sync is read under settings that the commit replaces.
    let isGitRead = false;
    for (let round = 1; ; round++) {
      const unread = this.#wanted(tree).filter((it) => !this.#readings.has(digestOf(it)));
      await pMap(unread, (it) => this.#read(it), { concurrency: SYNCS_AT_ONCE, signal });
      const fromGit = this.#declaredIn(tree);
      const next = this.#treeOf([...fromGit, ...(isGitRead ? this.#lasting(tree, fromGit) : [])]);
      const changed = changedNames(tree, next);
      if (changed.length === 0 && this.#forgetOutdated()) continue;
      if (changed.length === 0 && isGitRead) return next;
      if (round > MOST_ROUNDS || next.nodes.size > MOST_SYNCS) throw endless(changed);
      isGitRead ||= changed.length === 0;
      tree = next;
    }
  }

  /** Whether any sync is to be read again. */
  #forgetOutdated(): boolean {
    const names = this.#walk.declared?.takeOutdated();
    if (!names?.size || this.#rereads++ >= MOST_REREADS) return false;
    for (const [digest, { name }] of this.#readings) if (names.has(name)) this.#readings.delete(digest);
    return true;
  }

  #treeOf(declarations: readonly Declaration[]): Tree<Output> {
    const { written, generated, earlier } = this.#walk;
    return treeOf(written, generated, declarations, this.#candidateOf, earlier, this.#readings);
  }

  #wanted({ nodes }: Tree<Output>): SyncSettings[] {
    const { focus, also } = this.#walk;
    const isWanted = (name: string): boolean =>
      focus === undefined || !nodes.has(focus) || name === also || isAtOrBelow(nodes, name, focus);
    return [...nodes.values()].flatMap(({ name, settings }) => (settings && isWanted(name) ? [settings] : []));
  }

  async #read(sync: SyncSettings): Promise<void> {
    const { read, mayWrite, written, declared } = this.#walk;
    const output = await read(sync).catch(asSyncError);
    if (!(output instanceof SyncError))
      declared?.note(sync, output.rendered.manifests, output.unknowns?.hasMadeUp ?? false);
    const found = output instanceof SyncError ? [] : declarationsIn(output.rendered.manifests, sync, written.namespace);
    const [declarations, problems]: [Declaration[], string[]] = [[], []];
    for (const it of found.filter((each) => isCopy(each.ref) || this.#candidateOf(each))) {
      if (await mayWrite(sync, it.ref)) declarations.push(it);
      else problems.push(`It may not write ${formatRef(it.ref)}, so the sync that this declares would not run.`);
    }
    this.#readings.set(digestOf(sync), { name: sync.name, output, declarations, problems });
  }

  #readingOf(sync: SyncSettings | undefined): Reading<Output> | undefined {
    return sync && this.#readings.get(digestOf(sync));
  }

  /** Of two syncs that declare one object, the one that had it keeps it, and else the upper one. */
  #declaredIn({ nodes }: Tree<Output>): Declaration[] {
    const all = [...nodes.values()].flatMap(({ settings }) => this.#readingOf(settings)?.declarations ?? []);
    const had = new Map(this.#walk.earlier?.declarations.map(({ ref, parent }) => [keyOf(ref), parent]));
    const kept = new Map(all.filter((it) => had.get(keyOf(it.ref)) === it.parent).map((it) => [keyOf(it.ref), it]));
    return uniqBy(all, ({ ref }) => keyOf(ref)).map((it) => kept.get(keyOf(it.ref)) ?? it);
  }

  /** The earlier declarations that Git lacks, and that nothing would prune. */
  #lasting({ nodes }: Tree<Output>, fromGit: readonly Declaration[]): Declaration[] {
    const { earlier } = this.#walk;
    const declared = new Set(fromGit.map(({ ref }) => keyOf(ref)));
    const left = (earlier?.declarations ?? []).filter(({ ref }) => !declared.has(keyOf(ref)));
    const byOrigin = new Map(left.map((it) => [canonicalJson(it.origin), it]));
    const lasts = (it: Declaration, below: readonly Declaration[]): boolean => {
      if (this.#pruned.has(it)) return false;
      const [now, was] = [nodes.get(it.parent ?? ""), earlier?.nodes.get(it.parent ?? "")];
      const above = was && byOrigin.get(canonicalJson(was.origin));
      const outlastsParent = was?.settings?.onRemoval !== "prune" || !prunes(was.settings, it);
      // In a cycle, each keeps the other until one of them has been read.
      const isCycle = above === it || below.some((other) => other === above);
      if (above && !isCycle && !lasts(above, [...below, it])) return outlastsParent;
      if (!now) return above !== undefined || outlastsParent;
      const output = this.#readingOf(now.settings)?.output;
      if (!output || output instanceof SyncError || !prunes(now.settings, it)) return true;
      this.#pruned.add(it);
      return false;
    };
    return left.filter((it) => lasts(it, []));
  }
}

function prunes(sync: SyncSettings | undefined, { body }: Declaration): boolean {
  const markers = markersOf(body.metadata);
  return sync?.prune === true && deletionPolicy(markers) !== "keep" && !ignoreMarker(markers);
}

function treeOf<Output extends Loaded>(
  written: Settings,
  generated: Generated,
  declarations: readonly Declaration[],
  candidateOf: (declaration: Declaration) => Candidate | undefined,
  earlier: Tree | undefined,
  readings: ReadonlyMap<string, Reading<Output>>,
): Tree<Output> {
  const byOrigin = new Map(declarations.map((it) => [formatSyncOrigin(it.origin), it]));
  const placeOf = (origin: SyncOrigin): Pick<TreeNode, "origin" | "parent" | "secrets"> => {
    const { parent, secrets } = byOrigin.get(formatSyncOrigin(origin)) ?? {};
    return { origin, parent, secrets };
  };
  const holders = new Map(Array.from(earlier?.nodes ?? [], ([name, { origin }]) => [name, origin]));
  const candidates = [...generated.candidates, ...declarations.flatMap((it) => candidateOf(it) ?? [])];
  const copies = declarations.filter(({ ref }) => isCopy(ref)).map(({ body }) => body);
  const listing = mergeWithCopies(written, candidates, copies, holders, new Map(), generated.clusters);

  const nodes = new Map<string, TreeNode<Output>>();
  for (const [name, { settings, origin }] of listing.syncs) {
    const { output, problems = [] } = readings.get(digestOf(settings)) ?? {};
    const unsupported = settings.lineage?.unsupported ?? [];
    nodes.set(name, { name, ...placeOf(origin), settings, output, problems, unsupported });
  }
  const names = new Map(Array.from(listing.broken, ([name, { origin }]) => [formatSyncOrigin(origin), name]));
  for (const { origin, why, unsupported = [] } of listing.refused) {
    const name = names.get(formatSyncOrigin(origin)) ?? formatSyncOrigin(origin);
    const problems = [why];
    nodes.set(name, { name, ...placeOf(origin), settings: undefined, output: undefined, problems, unsupported });
  }
  const ranks = new Map(
    [...generated.candidates, ...declarations].map(({ origin }, at) => [formatSyncOrigin(origin), at]),
  );
  const rankOf = ([, { origin }]: [string, TreeNode]): number => ranks.get(formatSyncOrigin(origin)) ?? -1;
  const ordered = new Map([...nodes].toSorted((a, b) => rankOf(a) - rankOf(b)));
  return { settings: withListing(written, listing), nodes: ordered, declarations };
}

function changedNames(before: Tree, after: Tree): string[] {
  const stateOf = (node: TreeNode | undefined): string =>
    [node && formatSyncOrigin(node.origin), node?.parent, node?.settings && digestOf(node.settings)].join();
  const names = new Set([...before.nodes.keys(), ...after.nodes.keys()]);
  return [...names].filter((name) => stateOf(before.nodes.get(name)) !== stateOf(after.nodes.get(name)));
}

function endless(names: readonly string[]): SyncError {
  const limits = `${MOST_ROUNDS} levels or ${MOST_SYNCS} syncs`;
  const advice = `See whether ${listSome(names, 3)} declares itself anew each time.`;
  return new SyncError("LimitExceeded", `The definitions do not come to rest within ${limits}. ${advice}`);
}
