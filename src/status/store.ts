import { isEqual, mapValues, noop, pick } from "es-toolkit";
import {
  followedMark,
  hasLapsed,
  passingPinOf,
  pinnedSettings,
  pinPartOf,
  pinSettingsOf,
  promotedMark,
  rollbackMarks,
  scopeMarks,
  type Controls,
} from "../applyset/marks.ts";
import type { Entries, ParentContent } from "../applyset/parent-patch.ts";
import type { Parent } from "../applyset/parent.ts";
import type { Call } from "../kube/client.ts";
import { remoteOf } from "../model/cluster.ts";
import type { Scope } from "../model/desired.ts";
import type { SyncError } from "../model/errors.ts";
import { objectAt, type JsonObject } from "../model/json.ts";
import { ANNOTATION } from "../model/names.ts";
import type { Outcome } from "../model/outcome.ts";
import { CURRENT_SETTINGS } from "../model/revision.ts";
import { statusWrites } from "../model/traffic.ts";
import { settingsHash } from "../settings/digests.ts";
import { syncsIn } from "../settings/order.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { displayUrl } from "../source/git/url.ts";
import { namesOf } from "../state/interpreted.ts";
import { takenRevision } from "../state/promotion.ts";
import type { SetRecord } from "../state/record.ts";
import { reduce, type SyncEvent, type SyncState, type WholeState } from "../state/reducer.ts";
import { blankReport, type Report, type SettingsSummary } from "../state/report.ts";
import type { Checkpoint, StateStore } from "../state/store.ts";
import { reportIn, stateIn, toContent, toReportPatch, type SetName } from "./document.ts";
import type { Events } from "./events.ts";
import { newsOf, type News } from "./news.ts";
import { Recipes } from "./recipes.ts";
import { asUnsaved, withUnsaved } from "./unsaved.ts";

/** A change to the report of a sync that this process writes, as it happens and before it is saved. */
export interface ReportChange {
  readonly sync: string;
  /** Undefined when this process has just become the sync's writer, and `after` is what the cluster had. */
  readonly before: Report | undefined;
  readonly after: Report;
  readonly outcomes: readonly Outcome[];
  /** With no `before`: the data of the status ConfigMap. */
  readonly data?: JsonObject;
}

/** Who hears of what the stores of one process hold. */
export interface Audience {
  readonly events: Events;
  readonly onChange: (change: ReportChange) => void;
  readonly onNews: (sync: string, news: News) => void;
  /** Further entries for the data of a status ConfigMap, asked at each write. An undefined one is removed. */
  readonly dataFor?: (sync: string) => Entries;
}

/** The parent of the ApplySet, where that is not the status ConfigMap itself. */
export interface SetParent {
  shows(scope: Scope): boolean;
  widen(scope: Scope, call: Call): Promise<void>;
  narrow(scope: Scope, call: Call): Promise<void>;
}

const MOST_UNPOSTED = 20;
const RESUMED = {
  [ANNOTATION.suspend]: undefined,
  [ANNOTATION.suspendReason]: undefined,
  [ANNOTATION.suspendUntil]: undefined,
};

/** Keeps one sync's state in its status ConfigMap, and is the only writer of that. */
export class StatusStore implements StateStore {
  readonly recipes: Recipes;
  readonly #parent: Parent;
  readonly #summary: SettingsSummary;
  readonly #audience: Audience;
  readonly #setParent: SetParent | undefined;
  readonly #name: SetName;
  #state: WholeState;
  #saved: SetRecord | undefined;
  #unposted: News[] = [];
  /** Why the cluster refused the last save. It shows in the report until one succeeds, whatever passes come between. */
  #unsaved: SyncError | undefined;
  /** The labels that earlier settings put on the ConfigMap. */
  #formerLabels: Record<string, undefined> = {};
  /** The id of the settings that a pass has applied under these controls. */
  #held: { readonly controls: Controls; readonly id: string } | undefined;
  #spentPlanApproval: string | undefined;
  #spentPromotion: string | undefined;
  #pinChange: { readonly seen: Controls; readonly marks: Entries } | undefined;

  /** Without `settings`, the status goes on showing those that it has, so the parent must be ready. */
  constructor(parent: Parent, settings: SyncSettings | undefined, audience: Audience, setParent?: SetParent) {
    this.#parent = parent;
    this.#setParent = setParent;
    this.recipes = new Recipes(parent.place, parent.sync, () => parent.stored);
    this.#summary = settings ? summaryOf(settings) : storedSummary(parent.stored);
    this.#audience = audience;
    this.#name = { sync: parent.sync, namespace: parent.address.namespace, setId: parent.setId };
    this.#state = stateIn(undefined, this.#summary);
  }

  get state(): SyncState {
    return this.#state;
  }

  /** What people are shown. */
  get report(): Report {
    return withUnsaved(this.#state.progress, this.#unsaved);
  }

  get isScopeSaved(): boolean {
    const { scope, scopeSettings, cluster, secretMembers } = this.#state.record;
    return (
      cluster?.id === this.#saved?.cluster?.id &&
      this.#setParent?.shows(scope) !== false &&
      this.#parent.shows(scopeMarks(scope, this.#name.namespace)) &&
      isEqual(scopeSettings, this.#saved?.scopeSettings) &&
      isEqual(secretMembers, this.#saved?.secretMembers ?? secretMembers)
    );
  }

  /** Becomes the sync's writer. True if that is new, in which case it carries on from what the cluster has. */
  async open(call: Call): Promise<boolean> {
    if (!(await this.#parent.becomeWriter(call))) return false;
    const { record, progress } = stateIn(this.#parent.stored, this.#summary);
    this.#formerLabels = mapValues(progress.labels ?? {}, () => undefined);
    const ofOtherCluster = progress.cluster !== this.#summary.cluster && { reached: undefined, outage: undefined };
    this.#state = {
      record,
      progress: {
        ...progress,
        ...ofOtherCluster,
        labels: undefined,
        dependsOn: undefined,
        cluster: undefined,
        ...this.#summary,
      },
    };
    this.#saved = record;
    this.recipes.forget();
    const data = objectAt(this.#parent.stored, "data");
    this.#audience.onChange({
      sync: this.#name.sync,
      before: undefined,
      after: this.#state.progress,
      outcomes: [],
      data,
    });
    return true;
  }

  /** Has the next save name these settings in a pin that asks for the current ones. */
  holdSettings(controls: Controls, id: string): void {
    this.#held = { controls, id };
  }

  /** Has the next save remove it, so that it cannot match the same plan another time. */
  spendPlanApproval({ planApproval }: Controls): void {
    this.#spentPlanApproval = planApproval;
  }

  /** The same for a request to promote, which has been met or refused. */
  spendPromotion({ promote }: Controls): void {
    this.#spentPromotion = promote;
  }

  /** Has the next save make these changes to the pin, unless someone has changed that meanwhile. */
  changePin(seen: Controls, marks: Entries): void {
    this.#pinChange = { seen, marks };
  }

  /** For what no change of the report shows. */
  announce(news: News): void {
    this.#audience.onNews(this.#name.sync, news);
    this.#unposted = [...this.#unposted, news].slice(-MOST_UNPOSTED);
  }

  dispatch(event: SyncEvent): void {
    const [{ progress }, shown] = [this.#state, this.report];
    this.#state = reduce(this.#state, event, new Date().toISOString());
    if (this.#state.progress !== progress) this.#tell(shown, "outcomes" in event ? event.outcomes : []);
  }

  async checkpoint(name: Checkpoint, call: Call): Promise<void> {
    const [parent, before] = [this.#parent, this.#parent.stored];
    let { record } = this.#state;
    const content = (): ParentContent => {
      record = this.#state.record;
      return this.#content();
    };
    await parent.write(content, call).catch((error: unknown) => this.#fail(error, call));
    this.#saved = record;
    if (parent.stored !== before) statusWrites.add({ checkpoint: name });
    if (parent.controls.approval !== this.#state.record.usedApproval)
      this.dispatch({ type: "ApprovalUsed", usedApproval: undefined });
    if (parent.controls.planApproval !== this.#spentPlanApproval) this.#spentPlanApproval = undefined;
    if (parent.controls.promote !== this.#spentPromotion) this.#spentPromotion = undefined;
    if (this.#pinChange && !hasSamePin(this.#pinChange.seen, parent.controls)) this.#pinChange = undefined;
    this.#settle(undefined);
    // Guard: no member is written in another cluster before the set's parent there names this agent.
    if (name === "BeforeFirstWrite") await this.#setParent?.widen(record.scope, call);
    if (name === "AfterPass") await this.#setParent?.narrow(record.scope, call);
  }

  /** What the cluster has would otherwise pass for the present state. */
  async #fail(error: unknown, call: Call): Promise<never> {
    const parent = this.#parent;
    const unsaved = asUnsaved(error, parent.address);
    if (!unsaved) throw error;
    const notice = (): ParentContent => {
      const { progress } = this.#state;
      const stored = reportIn(parent.stored) ?? blankReport(this.#summary, progress.times.changed);
      const tried = pick(progress, ["attemptedRevision", "subject", "lastResync", "lastRefresh"]);
      return toReportPatch(
        this.#name,
        withUnsaved({ ...stored, ...tried }, unsaved),
        parent.stored,
        this.#audience.dataFor?.(parent.sync),
      );
    };
    await parent.write(notice, call).catch(noop);
    this.#settle(unsaved);
    throw unsaved;
  }

  #settle(unsaved: SyncError | undefined): void {
    if (unsaved?.message !== this.#unsaved?.message) {
      const shown = this.report;
      this.#unsaved = unsaved;
      this.#tell(shown, []);
    }
    const subject = this.#parent.stored ?? { metadata: pick(this.#parent.address, ["name", "namespace"]) };
    for (const news of this.#unposted.splice(0)) this.#audience.events.post(subject, news);
  }

  #tell(before: Report, outcomes: readonly Outcome[]): void {
    const change = { sync: this.#name.sync, before, after: this.report, outcomes };
    for (const news of newsOf(change)) this.announce(news);
    this.#audience.onChange(change);
  }

  #content(): ParentContent {
    const { record, progress } = this.#state;
    const { controls } = this.#parent;
    const content = toContent(this.#name, progress, record, this.#audience.dataFor?.(this.#name.sync));
    const isUsed = record.usedApproval !== undefined && record.usedApproval === controls.approval;
    const isSpent = this.#spentPlanApproval !== undefined && this.#spentPlanApproval === controls.planApproval;
    const taken = takenRevision(progress.promotion);
    return {
      ...content,
      labels: { ...this.#formerLabels, ...content.labels },
      annotations: {
        ...content.annotations,
        ...(isUsed && { [ANNOTATION.approvePrune]: undefined }),
        ...(isSpent && { [ANNOTATION.approvePlan]: undefined }),
        ...(this.#spentPromotion === controls.promote && { [ANNOTATION.promote]: undefined }),
        [ANNOTATION.promoted]: taken && promotedMark(taken),
        [ANNOTATION.promoteFrom]:
          progress.activity === "orphaned" ? undefined : followedMark(progress.promoteFrom, progress.soak),
        ...(hasLapsed(controls) && RESUMED),
        [ANNOTATION.pinSettings]: this.#pinSettings(controls),
        [ANNOTATION.pinUntilChange]: passingPinOf(controls) && controls.pinUntilChange,
        ...(this.#pinChange && hasSamePin(this.#pinChange.seen, controls) && this.#pinChange.marks),
        ...marksOfFailure(progress, controls),
      },
      binaryData: { ...content.binaryData, ...this.recipes.entries },
    };
  }

  /** One that is left over from another pin goes, or it would strike when that commit is pinned again. */
  #pinSettings(controls: Controls): string | undefined {
    const asked = pinnedSettings(controls);
    const isHeld = asked === CURRENT_SETTINGS && isEqual(controls, this.#held?.controls);
    return pinSettingsOf({ commit: controls.pin ?? "", settings: isHeld ? this.#held?.id : asked });
  }
}

function hasSamePin(one: Controls, other: Controls): boolean {
  return isEqual(pinPartOf(one), pinPartOf(other));
}

/** A failed release and the pin that takes it back are saved in one write, so that no restart comes between them. */
function marksOfFailure({ release }: Report, controls: Controls): Entries {
  if (release?.failure === undefined || controls.pin !== undefined) return {};
  const keepsOut = pick(release, ["commit", "settings", "output"]);
  return rollbackMarks(release.good, { keepsOut, failure: release.failure });
}

export function summaryOf(settings: SyncSettings): SettingsSummary {
  const [{ promoteFrom, soak, step }, dependsOn] = [settings, syncsIn(settings.dependsOn)];
  return {
    source: { repo: displayUrl(settings.repo), ref: settings.ref, path: settings.path },
    settingsHash: settingsHash(settings),
    cluster: remoteOf(settings),
    ...namesOf(settings.lineage),
    labels: settings.labels,
    dependsOn: dependsOn.length > 0 ? dependsOn : undefined,
    promoteFrom: promoteFrom?.length ? promoteFrom : undefined,
    soak: promoteFrom?.length || step ? soak : undefined,
    step,
    driftMode: settings.drift,
    hasHealthRules: settings.healthRules.length + settings.healthIgnore.length > 0 || undefined,
  };
}

function storedSummary(parent: JsonObject | undefined): SettingsSummary {
  const blank = { source: { repo: "", path: "" }, settingsHash: "" };
  const report = reportIn(parent);
  return report ? pick(report, ["source", "settingsHash", "cluster", "labels", "dependsOn"]) : blank;
}
