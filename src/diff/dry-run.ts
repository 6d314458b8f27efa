import { randomBytes } from "node:crypto";
import { pick } from "es-toolkit";
import { HashKey } from "../applyset/hash-key.ts";
import { LeaseHolder } from "../applyset/lease-holder.ts";
import { isRollback, pinOf, refusalOf } from "../applyset/marks.ts";
import { Parent } from "../applyset/parent.ts";
import type { ClaimBoard } from "../claims/board.ts";
import { fixedFleet, type Fleet } from "../claims/fleet.ts";
import { Inquiry } from "../claims/inquiry.ts";
import type { ClusterDirectory } from "../clusters/directory.ts";
import { Manager } from "../controller/manager.ts";
import type { DesiredSet } from "../desired/desired.ts";
import type { InputStore } from "../inputs/store.ts";
import type { Call } from "../kube/client.ts";
import type { Cluster } from "../kube/cluster.ts";
import { hasCode, tolerate } from "../kube/errors.ts";
import { CRD, kindId, NAMESPACE, SECRET, type ObjectRef } from "../model/identity.ts";
import type { Manifest } from "../model/manifest.ts";
import { statusName } from "../model/names.ts";
import type { Revision } from "../model/revision.ts";
import { printable } from "../model/text.ts";
import { setIdOf } from "../objects/hash.ts";
import { definedKind, kindIdOf } from "../objects/placement.ts";
import { reconcile, type Seams } from "../reconcile/reconcile.ts";
import type { Loaded, Renders } from "../render/renders.ts";
import { scopeSettingsOf } from "../settings/digests.ts";
import type { Settings, SyncSettings } from "../settings/schema.ts";
import type { Sources } from "../source/source.ts";
import { memoryStore } from "../state/memory-store.ts";
import { recordFor } from "../state/move.ts";
import type { SetRecord } from "../state/record.ts";
import type { WholeState } from "../state/reducer.ts";
import { stateIn } from "../status/document.ts";
import { summaryOf } from "../status/store.ts";
import { MemberSet } from "../target/member-set.ts";
import { dryRunCluster } from "./dry-run-api.ts";
import { DryRunTarget } from "./dry-run-target.ts";
import type { Finding } from "./finding.ts";
import type { DryRunFacts, Pending } from "./members.ts";

/** What a pass would do to one sync. */
export interface Prediction {
  readonly loaded: Loaded;
  readonly desired: DesiredSet;
  readonly findings: readonly Finding[];
  readonly errors: readonly string[];
  readonly unchanged: number;
}

export interface DryRunPlace {
  readonly cluster: Cluster;
  readonly sources: Sources;
  readonly settings: Settings;
  readonly inputs?: InputStore;
  readonly directory?: ClusterDirectory;
}

/** A copy of a sync that cannot write. */
export interface DryRunSync {
  readonly settings: SyncSettings;
  /** The revision whose settings those are, unless they are simply the declared ones. */
  readonly at: Revision | undefined;
  readonly parent: Parent;
  /** False if the caller may not read statuses. */
  readonly isStatusRead: boolean;
  /** As the cluster has it. */
  readonly saved: WholeState;
  readonly renders: Renders;
  readonly set: MemberSet;
}

interface OpenOptions {
  readonly isCheckout?: boolean;
  /** Takes the settings of this revision, or of the sync's pin if it has one. */
  readonly at?: Revision | "pin" | undefined;
  /** In place of what its status has. */
  readonly record?: SetRecord | undefined;
}

/** With a made-up key every Secret looks changed, and its dry run decides. */
class OptionalHashKey extends HashKey {
  madeUp: Uint8Array | undefined;

  override get(call: Call): Promise<Uint8Array> {
    return super.get(call).catch((error: unknown) => {
      if (!hasCode(error, 403)) throw error;
      return (this.madeUp ??= randomBytes(32));
    });
  }
}

/** Runs passes that write nothing. It never takes the Lease. */
export class DryRun implements DryRunFacts {
  readonly manager: Manager;
  readonly board: ClaimBoard;
  readonly coming: Pending;
  readonly #hashKey: OptionalHashKey;
  #fleet: Fleet;

  /** Without a running agent's `board`, the other syncs of the settings are rendered here when a move is in question. */
  constructor({ settings, sources, inputs, directory, ...place }: DryRunPlace, board?: ClaimBoard) {
    const cluster = dryRunCluster(place.cluster);
    const { namespace } = settings;
    const names = settings.syncs.map(({ name }) => name);
    this.#fleet = fixedFleet(settings);
    const holder = new LeaseHolder(cluster, namespace, "once", names);
    const hashKey = (this.#hashKey = new OptionalHashKey(cluster.api, namespace));
    const parts = { cluster, sources, inputs, namespace, holder, hashKey, watch: false, fleet: () => this.#fleet };
    this.manager = new Manager({ ...parts, directory, adapt: dryRunCluster }, names);
    this.coming = { names: new Set([namespace]), kinds: new Set() };
    this.board = board ?? this.manager.board;
  }

  /** Goes on as the `agent` would once it has these syncs, and no longer those that are `ending`. Call it before `predict`. */
  takeUp(
    settings: Settings,
    ending: readonly Pick<SyncSettings, "name" | "cluster">[],
    agent: string | undefined,
  ): void {
    const { manager } = this;
    this.#fleet = fixedFleet(settings);
    manager.agent = agent;
    for (const sync of [...settings.syncs, ...ending])
      manager.destinations.peek(sync)?.members.addSet(setIdOf(manager.namespace, statusName(sync.name)));
  }

  /** Tells of the output of a sync whose namespaces and CRDs the others may wait for. */
  expect({ targetNamespace }: SyncSettings, manifests: readonly Manifest[]): void {
    const { names, kinds } = this.coming;
    if (manifests.some(({ namespace = targetNamespace, copyOf }) => namespace === targetNamespace && !copyOf))
      names.add(targetNamespace);
    for (const it of manifests) {
      if (kindIdOf(it) === NAMESPACE) names.add(it.name);
      if (kindIdOf(it) === CRD) kinds.add(definedKind(it));
    }
  }

  isGuessing(ref: ObjectRef): boolean {
    return this.#hashKey.madeUp !== undefined && kindId(ref) === SECRET;
  }

  /** Carries on from the status in the cluster, as a new writer would. A checkout stands for whichever repository that names. */
  async open(
    declared: SyncSettings,
    { isCheckout = false, at: wanted, ...given }: OpenOptions = {},
  ): Promise<DryRunSync> {
    const { manager } = this;
    const parent = new Parent(declared.name, manager);
    const where = manager.destinations.of(declared);
    const [isStatusRead = false, { cluster, parents }] = await Promise.all([
      parent.ready().then(() => true, tolerate(403)),
      where.reach(manager.signal),
      where.cluster.discovery.refresh(),
    ]);
    where.members.addSet(parent.setId);
    const refusal =
      (parent.stored && refusalOf(parent.stored, parent.setId)) ?? parents?.all.refusalOf(declared.name, parents.home);
    if (refusal) throw refusal;
    const at = wanted === "pin" ? pinOf(parent.controls) : wanted;
    const settings = await manager.settingsAt(declared, at);
    const { record: stored, progress } = stateIn(parent.stored, summaryOf(settings));
    const record = recordFor(given.record ?? stored, cluster);
    const scopeSettings = record.scopeSettings && {
      ...record.scopeSettings,
      ...(isCheckout && pick(scopeSettingsOf(settings), ["repo"])),
    };
    const saved = { progress, record: { ...record, scopeSettings } };
    const [renders, set] = [manager.rendersOf(settings, () => record), new MemberSet(where, settings.name, settings)];
    return { settings, at, parent, isStatusRead, saved, renders, set };
  }

  /** Runs the pass itself, on a target that only tries things out. */
  async predict(
    { settings, at, parent: { controls }, saved, renders, set }: DryRunSync,
    commitId: string,
    signal: AbortSignal,
  ): Promise<Prediction> {
    const store = memoryStore(saved);
    const target = new DryRunTarget(settings, set, store, this);
    const seams: Seams = {
      policy: () => Promise.resolve({ commitId }),
      renders: {
        load: (id) => renders.load(id),
        recall: (id) => renders.recall(id),
        save: () => Promise.resolve(true),
      },
      target,
      store,
      askOthers: new Inquiry(this.board, renders.ref).ask,
    };
    const trigger = { isRollback: isRollback(controls) && commitId === controls.pin };
    const asked = { trigger, approval: controls.approval, pin: at };
    const { failure, problems } = await reconcile(settings, seams, asked, { signal });
    if (failure) throw failure;
    const { desired, findings, changed } = target;
    const errors = problems.map(({ message }) => printable(message));
    return { loaded: await renders.load(commitId), desired, findings, errors, unchanged: desired.size - changed };
  }
}
