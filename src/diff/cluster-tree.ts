// What the agent would do with a whole tree of syncs: those that change, those that are new, and those that end.

import { noop } from "es-toolkit";
import pMap from "p-map";
import type { KnownSync } from "../applyset/parents.ts";
import { findPredecessor, type Predecessor } from "../controller/predecessor.ts";
import { UsageError } from "../model/errors.ts";
import { printable } from "../model/text.ts";
import type { Loaded } from "../render/renders.ts";
import { carriedScope } from "../settings/renames.ts";
import { followsConfigMaps, type SyncSettings } from "../settings/schema.ts";
import { generatedBy, type Access } from "../tree/access.ts";
import { carriedIn, declareAlike } from "../tree/agent-settings.ts";
import { DeclaredInputs, TreeInputs } from "../tree/declared-inputs.ts";
import { disarmed, refuseForeign, type FoundSettings } from "../tree/foreign.ts";
import { failuresOf, isAtOrBelow, outputOf, type Tree, type TreeNode } from "../tree/tree.ts";
import { listTree, NOTHING_GENERATED, SYNCS_AT_ONCE, walkTree } from "../tree/walk.ts";
import { diffOpened, openSync, type Opened } from "./cluster.ts";
import { ClusterDirectory } from "../clusters/directory.ts";
import { DryRun } from "./dry-run.ts";
import { syncsAsTheyStand } from "./offline.ts";
import { diffRemoval } from "./removal.ts";
import { failedDiff, type SyncDiff } from "./result.ts";
import {
  isInQuestion,
  withCarried,
  withLineage,
  withUnfollowed,
  withUnreadParent,
  type Request,
  type Review,
} from "./review.ts";
import { sealOf } from "./seal.ts";
import { Subject } from "./subject.ts";

type Output = Loaded & Opened;

interface Scene {
  readonly access: Access;
  readonly request: Request;
  readonly subject: Subject;
  /** What the agent runs now. */
  readonly earlier: Tree;
}

export async function diffTree(access: Access, request: Request): Promise<Review> {
  const { written, name, local, warn } = request;
  const earlier = await standing(access, request);
  const all = (): Promise<readonly SyncSettings[]> => syncsAsTheyStand(access, written, { earlier, focus: name });
  const wish = { before: written, after: written, name, local, base: undefined, home: undefined, all, warn };
  const subject = await Subject.open(wish, access.around(written), access.sources({}));
  const scene = { access, request, subject, earlier };
  try {
    const first = await review(scene, written, name);
    const mayMissSyncs = name !== undefined && first.trees.some(({ settings }) => followsConfigMaps(settings));
    return mayMissSyncs && isInQuestion(first.diffs, ["prune", "hold", "refuse"])
      ? await review(scene, written, undefined)
      : first;
  } finally {
    await subject.close();
  }
}

/** For one sync that is given as flags, only the definitions below it count. */
async function standing(access: Access, { written, isWhole }: Request): Promise<Tree> {
  // A checkout may be all that this machine can read of the repository.
  const generated = await generatedBy(written, access.around(written), noop);
  if (isWhole) return access.standing(written, generated);
  const { nodes, declarations = [] } = (await access.standingIfAny(written, NOTHING_GENERATED, noop)) ?? {};
  const own = declarations.filter(({ parent = "" }) =>
    written.syncs.some(({ name }) => nodes && isAtOrBelow(nodes, parent, name)),
  );
  return listTree(written, NOTHING_GENERATED, own);
}

async function review(
  scene: Scene,
  written: FoundSettings,
  focus: string | undefined,
  mayFollow = scene.request.isWhole,
): Promise<Review> {
  const { access, request, subject, earlier } = scene;
  const { mayWrite, signal } = access;
  const real = access.around(written);
  const declared = new DeclaredInputs(written.namespace);
  const inputs = new TreeInputs(real.inputs, declared);
  const around = { ...real, inputs, sources: subject.sources(real.sources, "head") };
  const generated = await generatedBy(written, around);
  // A Secret in the commit must not say where its objects, and the decrypted ones among them, are sent.
  const directory = new ClusterDirectory(real.inputs, () => written);
  const dryRun = new DryRun({ ...around, directory, cluster: access.cluster(), settings: written });
  const read = async (settings: SyncSettings): Promise<Output> => {
    const opened = await openSync(dryRun, settings, { subject });
    refuseForeign(written, opened.sync.settings);
    return { ...opened, ...(await opened.sync.renders.load(opened.commitId)) };
  };
  try {
    const tree = await walkTree({
      written,
      generated,
      earlier,
      focus,
      also: request.also,
      declared,
      read,
      mayWrite,
      signal,
    });
    const carried = carriedIn(tree);
    const next = carried?.settings instanceof UsageError ? undefined : carried?.settings;
    const differs = next !== undefined && !declareAlike(next, written);
    if (differs && mayFollow && written.isForeign) return await review(scene, next, focus, false);
    const diffs = await compare(scene, dryRun, tree);
    const isChanged = diffs.some(
      ({ sync, objects }) =>
        sync === carried?.sync && objects.some((it) => it.name === carried.name && it.action === "update"),
    );
    // The settings that were named count, unless they are a copy of those that the commit changes.
    if (differs && mayFollow && isChanged) return await review(scene, next, focus, false);
    return { trees: [earlier, tree], diffs: withCarried(diffs, carried, isChanged && !request.isWhole) };
  } finally {
    dryRun.manager.close();
  }
}

async function compare(
  { access, request, subject, earlier }: Scene,
  dryRun: DryRun,
  tree: Tree<Output>,
): Promise<SyncDiff[]> {
  const { manager } = dryRun;
  const { signal } = access;
  const { name, agent } = request;
  await manager.parents.feed.ready().catch(noop);
  const undeclared = manager.parents.known.filter((it) => !tree.nodes.has(it.name));
  // An orphan has ended already.
  const ownerOf = (it: KnownSync): string | undefined => (it.agent ? it.declaredBy && it.agent : it.syncedBy);
  const ending = undeclared.filter(
    (it) => earlier.nodes.has(it.name) || (agent !== undefined && ownerOf(it) === agent),
  );
  dryRun.takeUp(disarmed(tree.settings), ending, ending.find((it) => it.agent)?.agent ?? agent);
  for (const node of tree.nodes.values())
    if (node.settings?.interpret?.length) dryRun.expect(node.settings, outputOf(node)?.rendered.manifests ?? []);
  const formers = undeclared.filter((it) => ending.includes(it) || manager.ended.has(it));
  const isShown = (it: string): boolean =>
    name === undefined || [earlier, tree].some(({ nodes }) => isAtOrBelow(nodes, it, name));

  const diffNode = async (node: TreeNode<Output>): Promise<SyncDiff> => {
    const errors = failuresOf(tree, node.name).map((it) => printable(it, 2000));
    const [head, output] = [{ sync: node.name, declaredBy: node.parent }, outputOf(node)];
    if (!output) return { ...head, notes: [], errors, objects: [], unchanged: 0 };
    const { sync, commitId } = output;
    const isNew = sync.isStatusRead && !sync.parent.stored;
    const former = isNew ? await findPredecessor(manager, sync.settings, commitId, formers, { signal }) : undefined;
    const renamedFrom = former?.known.name;
    const asFormer = ({ known, record, unchangedScope }: Predecessor): Promise<Opened> => {
      const settings = { ...sync.settings, name: known.name };
      const scopeSettings = carriedScope(record.scopeSettings, unchangedScope, settings);
      return openSync(dryRun, settings, { subject }, { ...record, scopeSettings });
    };
    const opened = former ? await asFormer(former) : output;
    const diff = await diffOpened(dryRun, opened, signal, sealOf([tree, node.name]));
    const change = renamedFrom ? "renamed" : isNew ? "new" : undefined;
    return { ...diff, ...head, change, renamedFrom, errors: [...diff.errors, ...errors] };
  };
  // Whether the named sync is removed or renamed, only the new ones can tell.
  const mayBeHeir = ({ name: it }: TreeNode): boolean =>
    ending.some((end) => isShown(end.name)) && !manager.parents.get(it);
  const all = await pMap(
    [...tree.nodes.values()].filter((it) => isShown(it.name) || mayBeHeir(it)),
    (node) =>
      diffNode(node)
        .catch((error: unknown) => failedDiff(node.name, error))
        .then((diff) => withUnreadParent(withUnfollowed(diff, [tree]), [tree], subject))
        .then((diff) => withLineage(diff, [tree])),
    { concurrency: SYNCS_AT_ONCE, signal },
  );
  const diffs = all.filter(({ sync, renamedFrom = sync }) => isShown(sync) || isShown(renamedFrom));
  const removed = ending.filter((it) => isShown(it.name) && !diffs.some(({ renamedFrom }) => renamedFrom === it.name));
  const diffEnd = (known: KnownSync): Promise<SyncDiff> =>
    diffRemoval(dryRun, known, earlier.nodes.get(known.name), tree, signal).catch((error: unknown) => ({
      ...failedDiff(known.name, error),
      change: "removed",
    }));
  return [...diffs, ...(await pMap(removed, diffEnd, { concurrency: SYNCS_AT_ONCE, signal }))];
}
