import { Applier } from "../apply/applier.ts";
import type { Withheld } from "../apply/writer.ts";
import type { DesiredSet } from "../desired/desired.ts";
import { predictDeleteHooks } from "../hooks/deletion-facts.ts";
import { leftBehind } from "../hooks/deletion-plan.ts";
import { DeleteHookStore } from "../hooks/deletion-store.ts";
import { statesToRun } from "../hooks/install-state.ts";
import { hooksDue } from "../hooks/plan.ts";
import type { HookOptions, Hooks } from "../hooks/run.ts";
import type { Call } from "../kube/client.ts";
import type { Desired } from "../model/desired.ts";
import { tagOf } from "../model/digest.ts";
import { SyncError } from "../model/errors.ts";
import { formatRef, keyOf, type ObjectRef } from "../model/identity.ts";
import type { Outcome } from "../model/outcome.ts";
import { deletionPolicy } from "../objects/markers.ts";
import type { PrunePlan, Ruling } from "../prune/plan.ts";
import type { SyncSettings } from "../settings/schema.ts";
import type { Holds } from "../state/record.ts";
import type { StateStore } from "../state/store.ts";
import type { MemberSet } from "../target/member-set.ts";
import { wishesOf } from "../target/namespace-metadata.ts";
import type { Rollout, RolloutOptions, Target } from "../target/target.ts";
import { deleteHookFinding, WHEN, type Finding } from "./finding.ts";
import { declared, dryRunMembers, type DryRunFacts, type Trial } from "./members.ts";
import { dryRunNamespaces } from "./namespaces.ts";

/** A target that notes what it would do. Every wave counts as healthy at once, so that the whole commit is seen. */
export class DryRunTarget implements Target {
  readonly set: MemberSet;
  readonly findings: Finding[] = [];
  desired: DesiredSet = new Map();
  /** How many of the declared objects have a finding. */
  changed = 0;
  readonly #settings: SyncSettings;
  readonly #store: StateStore;
  readonly #trial: Trial;

  constructor(settings: SyncSettings, set: MemberSet, store: StateStore, facts: DryRunFacts) {
    const { cluster, members, namespace, setId, hashKey } = set;
    const parts = { cluster, members, namespace, setId, hashKey, store, askOwner: facts.board.askOwner };
    const applier = new Applier({ ...parts, policy: settings, declared: () => this.desired });
    this.set = set;
    this.#settings = settings;
    this.#store = store;
    this.#trial = { cluster, applier, facts, targetNamespace: settings.targetNamespace };
  }

  keepLastGood(): Promise<void> {
    return Promise.resolve();
  }

  async labelNamespace(desired: DesiredSet, call: Call): Promise<Outcome[]> {
    const findings = await dryRunNamespaces(
      this.set,
      wishesOf(this.#settings, desired, this.#store.state.record),
      call,
    );
    this.findings.push(...findings);
    const refused = findings.filter(({ action }) => action === "refuse");
    return refused.map(({ ref }) => ({ ref, action: "failed", error: new SyncError("ObjectRefused", formatRef(ref)) }));
  }

  /** Which are due is worked out before any member has its dry run, which would make that seem to exist. */
  hooks(desired: DesiredSet, { trigger, charts }: HookOptions, call: Call): Hooks {
    const { hasDeleteHooks, releases } = this.#store.state.record;
    let due: Finding[] = [];
    const note = (isPost: boolean): void =>
      void this.findings.push(...due.filter((it) => (it.phase === "post" || it.phase === "test") === isPost));
    const pre = async (): Promise<void> => {
      const { hooks } = desired;
      if (!hooks) return;
      const parts = { members: this.set.members, store: this.#store, settings: this.#settings };
      const place = { ...parts, setId: this.set.setId, applier: this.#trial.applier, desired, redact: String, call };
      // What keeps this from answering shows on the members, as a refusal or a missing right.
      const states = await statesToRun(hooks, place, trigger).catch(() =>
        statesToRun(hooks, place, trigger, () => Promise.resolve(true)),
      );
      due = hooksDue(hooks.groups, states).map(({ phase, hook }) => {
        const reason = `it runs ${WHEN[phase]}`;
        return { ref: hook, action: "hook", phase, reason, manifest: hook.manifest, ...declared(hook) };
      });
      note(false);
    };
    const aroundPrune: Hooks["aroundPrune"] = async (plan, carryOut) => {
      const planned = await plan();
      const { set } = this;
      const view = { cluster: set.cluster, members: set.members, setId: set.setId, desired, call };
      if (hasDeleteHooks && releases && planned.rulings.length > 0) {
        const saved = await new DeleteHookStore(set.home.api, set.namespace, set.sync).read(call);
        const left = saved ? leftBehind(saved, desired, charts) : [];
        for (const it of await predictDeleteHooks(left, planned.rulings, trigger, view))
          this.findings.push(deleteHookFinding(it));
      }
      return carryOut(() => Promise.resolve(planned));
    };
    return { outcomes: [], pre, aroundPrune, during: () => Promise.resolve(), post: () => Promise.resolve(note(true)) };
  }

  withhold(): Promise<Withheld> {
    return Promise.resolve(new Map());
  }

  enforce(
    desired: DesiredSet,
    _: Withheld,
    { unlisted }: Pick<RolloutOptions, "unlisted">,
    call: Call,
  ): Promise<Rollout> {
    this.desired = desired;
    const outcomes: Outcome[] = [];
    const apply = async (objects: readonly Desired[]): Promise<void> => {
      for (const finding of await dryRunMembers(this.#trial, objects, unlisted, call)) {
        const { ref, action } = finding;
        this.findings.push(finding);
        this.changed++;
        if (action === "refuse")
          outcomes.push({ ref, action: "failed", error: new SyncError("ObjectRefused", formatRef(ref)) });
      }
    };
    return Promise.resolve({ outcomes, unlisted, apply, end: () => Promise.resolve() });
  }

  unhealthy(): Promise<ObjectRef[]> {
    return Promise.resolve([]);
  }

  hasFailed(): boolean {
    return false;
  }

  async prune(plan: () => Promise<PrunePlan>): Promise<Outcome[]> {
    const { rulings, holds } = await plan();
    for (const ruling of rulings) this.findings.push(findingOf(ruling, holds));
    return [];
  }
}

export function findingOf({ live: ref, verdict }: Ruling, { tags }: Holds): Finding {
  switch (verdict.do) {
    case "delete":
      return { ref, action: "prune" };
    case "release": {
      const why = deletionPolicy(ref.markers) === "keep" ? "is marked to be kept" : "an operator has taken it over";
      return { ref, action: "release", reason: `it has left Git, and ${why}` };
    }
    case "hold": {
      const isPassing = verdict.approvable && !tags.has(tagOf(keyOf(ref)));
      return { ref, action: "hold", reason: verdict.reason, isPassing };
    }
    case "ignore":
    case "leave":
      return { ref, action: "leave", reason: verdict.reason };
  }
}
