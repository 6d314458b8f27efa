// Compares two trees of renders, with no cluster.

import { setTimeout as sleep } from "node:timers/promises";
import { union, uniq } from "es-toolkit";
import pMap from "p-map";
import { withHooks } from "../desired/desired.ts";
import type { Rendered } from "../model/manifest.ts";
import { listSome, printable } from "../model/text.ts";
import { CLOCK_TICK_MS } from "../render/helm/random-values.ts";
import { hider } from "../secrets/redact.ts";
import { eachSource } from "../render/sources/each.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { failuresOf, inheritedSecrets, isAtOrBelow, outputOf } from "../tree/tree.ts";
import { SYNCS_AT_ONCE } from "../tree/walk.ts";
import { isNoLongerInterpreted, NOT_INTERPRETED, removalNote, settingsNotes } from "./changes.ts";
import type { Finding } from "./finding.ts";
import { compareNamespaces } from "./namespaces.ts";
import { compareObjects, deleteHooksOf, type Found, type Owners } from "./objects.ts";
import type { OfflineTree } from "./offline.ts";
import { placerFor, type Place } from "./placement.ts";
import { blindNotes, present, unmatchedNotes } from "./present.ts";
import { failedDiff, printableCommit, type SyncDiff } from "./result.ts";
import { unlessUntouched, withLineage, withUnfollowed, withUnreadParent } from "./review.ts";
import { SEALED, sealOf } from "./seal.ts";
import { findRenames, ownersIn, sidesOf, type Side, type Sides } from "./sides.ts";
import type { Subject } from "./subject.ts";
import { doubtsOf } from "./unknowns.ts";

/** With a `name`, it shows that sync and those below it. */
export async function compareTrees(
  before: OfflineTree,
  after: OfflineTree,
  name: string | undefined,
  subject: Subject,
  signal: AbortSignal,
): Promise<SyncDiff[]> {
  const nodes = [...before.nodes.values(), ...after.nodes.values()];
  const place = placerFor(nodes.flatMap((it) => outputOf(it)?.rendered.manifests ?? []));
  const [was, now] = [sidesOf(before, place), sidesOf(after, place)];
  const formerNames = await findRenames(was, now, place);
  const comparison = new Comparison(was, now, formerNames, { place, subject, signal });
  const isShown = (it: string): boolean =>
    name === undefined || [before, after].some((tree) => isAtOrBelow(tree.nodes, it, name));
  const renamed = new Set(formerNames.values());
  const names = union([...after.nodes.keys()], [...before.nodes.keys()]).filter(
    (it) => after.nodes.has(it) || (before.nodes.get(it)?.settings !== undefined && !renamed.has(it)),
  );
  const shown = names.filter((it) => isShown(it) || isShown(formerNames.get(it) ?? it));
  const diffOne = (it: string): Promise<SyncDiff> =>
    comparison
      .of(it)
      .catch((error: unknown) => failedDiff(it, error))
      .then((diff) => (it === name ? diff : unlessUntouched(diff, [before, after], subject)))
      .then((diff) => withUnreadParent(withUnfollowed(diff, [before, after]), [before, after], subject))
      .then((diff) => withLineage(diff, [before, after]));
  return pMap(shown, diffOne, { concurrency: SYNCS_AT_ONCE, signal });
}

interface Tools {
  readonly place: Place;
  readonly subject: Subject;
  readonly signal: AbortSignal;
}

class Comparison {
  readonly #was: Sides;
  readonly #now: Sides;
  readonly #formerNames: ReadonlyMap<string, string>;
  readonly #tools: Tools;
  readonly #owners: Owners;

  constructor(was: Sides, now: Sides, formerNames: ReadonlyMap<string, string>, tools: Tools) {
    this.#was = was;
    this.#now = now;
    this.#formerNames = formerNames;
    this.#tools = tools;
    this.#owners = { was: ownersIn(was), now: ownersIn(now) };
  }

  async of(name: string): Promise<SyncDiff> {
    const renamedFrom = this.#formerNames.get(name);
    const [old, fresh] = [this.#was.byName.get(renamedFrom ?? name), this.#now.byName.get(name)];
    const node = this.#now.tree.nodes.get(name);
    const errors = this.#errorsOf(name).map((it) => printable(it, 2000));
    const head = { sync: name, declaredBy: (node ?? old?.node)?.parent, errors };
    const isKnown = !this.#was.failures.has(name) && (node ? fresh : old);
    if (!isKnown) return { ...head, change: node ? undefined : "removed", notes: [], objects: [], unchanged: 0 };

    if (old && !fresh && isNoLongerInterpreted(old.node.origin, old.node, this.#now.tree))
      return {
        ...head,
        change: "removed",
        onRemoval: "orphan",
        notes: [NOT_INTERPRETED],
        objects: [],
        unchanged: old.objects.size,
      };

    const ofMembers = await this.#findings(old, fresh);
    const findings = [...ofMembers, ...(old ? deleteHooksOf(old, fresh, ofMembers) : [])];
    const doubts = doubtsOf(uniq([old, fresh].flatMap((it) => it?.output.unknowns ?? [])));
    const ofSettings = old && fresh ? settingsNotes(old, fresh) : [];
    const isChanged = ofSettings.length > 0 || doubts.isChanged;
    const change = !fresh ? "removed" : !old ? "new" : renamedFrom ? "renamed" : isChanged ? "changed" : undefined;
    const givers = uniq([old, ...findings.map(({ giver }) => giver)].filter((it) => it !== undefined));
    const sources = new Map(findings.map(({ ref, was }) => [ref, was?.manifest]));
    const seal = sealOf([this.#now.tree, name], ...givers.map((it) => [this.#was.tree, it.node.name] as const));
    const notes = [
      ...(old && !fresh ? [removalNote(old.settings)] : []),
      ...ofSettings,
      ...doubts.notes,
      ...this.#pruneNotes(findings),
      ...(seal && findings.length > 0 ? [SEALED] : []),
      ...unmatchedNotes(fresh?.output.rendered, old?.output.rendered),
      ...blindNotes(findings.flatMap(({ manifest }) => manifest ?? [])),
    ];
    const commit = fresh?.output.commit;
    return {
      ...head,
      change,
      renamedFrom,
      onRemoval: fresh ? undefined : old?.settings.onRemoval,
      base: old && printableCommit(old.output.commit),
      commit: commit && !this.#tools.subject.isWorkingTree(commit.id) ? printableCommit(commit) : undefined,
      notes: notes.map((it) => printable(it)),
      objects: present(
        [...findings, ...(fresh ? compareNamespaces(old, fresh) : [])],
        fresh?.output.rendered.manifests ?? [],
        {
          manifests: givers.flatMap(({ output }) => output.rendered.manifests),
          manifestOf: (ref) => sources.get(ref),
          isUnaccounted: () => false,
        },
        seal,
      ),
      unchanged: (fresh?.objects.size ?? 0) - findings.filter(({ manifest }) => manifest).length,
    };
  }

  #errorsOf(name: string): string[] {
    const [was, now] = [this.#was, this.#now];
    const [own, atBase] = [now, was].map(({ failures, tree }) => {
      const message = failures.get(name)?.message;
      return message && hider(inheritedSecrets(tree, name))(message);
    });
    return uniq([
      ...(own === undefined ? [] : [own]),
      ...failuresOf(now.tree, name),
      ...(atBase === undefined || atBase === own ? [] : [`At the base: ${atBase}`]),
    ]);
  }

  #pruneNotes(findings: readonly Finding[]): string[] {
    if (!findings.some(({ action }) => action === "prune")) return [];
    const unread = [...this.#now.tree.nodes.keys()].filter(
      (it) => this.#now.failures.has(it) || !this.#now.tree.nodes.get(it)?.settings,
    );
    return [
      "Whether a guard holds a prune is decided in the cluster, which was not asked.",
      ...(unread.length > 0 ? [`What it prunes may have moved to ${listSome(unread, 3)}, which cannot be read.`] : []),
    ];
  }

  async #findings(old: Side | undefined, fresh: Side | undefined): Promise<Found[]> {
    const findings = compareObjects(old, fresh, fresh?.objects, this.#owners);
    const isInDoubt = findings.some(({ before, after }) => before && after);
    if (!fresh || !isInDoubt || !hasCharts(fresh.output.rendered, fresh.settings)) return findings;
    await sleep(CLOCK_TICK_MS, undefined, { signal: this.#tools.signal });
    const { rendered } = await fresh.output.again();
    const again = withHooks(this.#tools.place(rendered.manifests, fresh.settings.targetNamespace));
    return compareObjects(old, fresh, again, this.#owners);
  }
}

export function hasCharts({ manifests }: Rendered, sync: SyncSettings): boolean {
  return (
    eachSource(sync).some((it) => it.kustomize?.helmCharts) ||
    manifests.some(({ origin }) => origin.file.includes("templates/"))
  );
}
