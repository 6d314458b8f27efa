import type { ObjectDiff, SyncDiff } from "../diff/result.ts";
import type { TreeNode, TreeState } from "../inspect/tree-node.ts";
import type { Deployment } from "../model/deployment.ts";
import type { FailureReason } from "../model/errors.ts";
import type { Forges } from "../model/forge.ts";
import type { Phrase } from "../model/phrase.ts";
import type { Revision } from "../model/revision.ts";
import type { PlanSummary } from "../state/report.ts";
import type { Notice, Tone, Topic, Verb } from "../steer/notices/notice.ts";
import type { Offer } from "../steer/notices/notices.ts";
import type { Preview } from "../steer/preview.ts";
import type { TimelineEntry } from "../steer/timeline.ts";
import type { SyncView } from "../steer/view.ts";
import type { PanelCalls, PanelState } from "./panel/protocol.ts";
import type { Comparison, Ends } from "./comparison.ts";

export type { TreeNode, TreeState };

export const SOCKET_PATH = "/live";
export const TOKEN = "token";
/** How often the command tells the page that it is there. */
export const BEAT_MS = 1000;

/** One line of the overview. */
export interface SyncRow extends Omit<Deployment, "phase">, Readonly<SyncView["headline"]> {
  /** The sync whose output has its `object`, or its definition. */
  readonly parent: string | undefined;
  /** How many fields and objects are not honoured. */
  readonly unsupported: number;
  readonly subject: string | undefined;
  readonly objects: number;
  /** When something last happened to it, which a commit that leaves it alone does not count as. */
  readonly changed: string;
  readonly forges: Forges | undefined;
  readonly labels: Readonly<Record<string, string>>;
  readonly dependsOn: readonly string[];
  /** While it waits: the syncs that its agent gives as the cause, and whether that is a step of its rollout. */
  readonly heldBy: { readonly syncs: readonly string[]; readonly isStep: boolean } | undefined;
  /** The plan that waits for approval, with the first few of its objects. */
  readonly plan: PlanSummary | undefined;
  /** For a plan, or for held prunes. */
  readonly awaitsApproval: boolean;
  /** What a search finds it by, beside what the list shows. */
  readonly terms: string;
}

export interface SyncDetail extends Pick<SyncView, "report" | "agent"> {
  readonly row: SyncRow;
  readonly timeline: readonly TimelineEntry[];
  readonly whyDriftIsUnseen: string | undefined;
  readonly notices: readonly Notice[];
  /** For the notices' steps that the page cannot take. */
  readonly commands: Readonly<Partial<Record<Verb, string>>>;
  readonly offers: readonly Offer[];
  /** When it will write again, if it cannot now, as in "once it is resumed". */
  readonly delay: string | undefined;
  readonly aboutAgent: Phrase;
  /** Those that have left Git and are still there count too. */
  readonly members: number;
}

export interface DetailNews extends Omit<SyncDetail, "notices"> {
  /** One that the page has already is given by its topic. */
  readonly notices: readonly (Notice | Topic)[];
}

export interface Delta<T> {
  /** Whether it replaces all that the page knows. */
  readonly isWhole: boolean;
  readonly changed: readonly T[];
  readonly removed: readonly string[];
}

export interface FleetState {
  /** Why the cluster cannot be read, while it cannot. */
  readonly problem: { readonly reason: FailureReason; readonly message: string } | undefined;
}

export interface Change extends Partial<Pick<ObjectDiff, "reason" | "origin" | "hunks">> {
  readonly object: string;
  readonly action: string;
}

export interface Changes
  extends Pick<SyncDiff, "commit" | "errors" | "notes">, Pick<Preview, "charts" | "changedSettings" | "passedOver"> {
  readonly objects: readonly Change[];
  /** By action, `unchanged` included. They count what `objects` leaves out too. */
  readonly counts: Readonly<Record<string, number>>;
}

export interface ComparedRevisions extends Omit<Comparison, "diff"> {
  readonly changes: Changes | undefined;
}

/** Each destructive action names what the person saw, and is refused if that no longer holds. */
export type Action =
  | { readonly verb: "suspend"; readonly reason: string; readonly duration: string }
  | { readonly verb: "approve"; readonly heldId: string }
  | { readonly verb: "approvePlan"; readonly planId: string }
  | { readonly verb: PassAction; readonly proposal: string };

/** The actions after which the agent makes a pass. */
export type PassAction = "resync" | "resume" | "unpin" | "rollback" | "promote";

/** What an action would do. The page confirms it by its `id`. */
export interface Proposal {
  readonly id: string;
  readonly changes: Changes | undefined;
  /** Set if `changes` is not. */
  readonly whyUnknown: string | undefined;
  readonly deletions: number;
}

export interface ActionResult {
  readonly isDone: boolean;
  readonly tone: Tone;
  readonly message: string;
}

export interface ServerCalls extends PanelCalls {
  /** Follows this one sync in detail, or none. */
  view(sync: string | null): void;
  /** Why the user may not steer the sync, if that is so. */
  refusal(sync: string): Promise<string | undefined>;
  pending(sync: string): Promise<Changes & { readonly comparedAt: string }>;
  /** Where the sync's ref stands, if its last comparison had the settings to ask Git with. */
  tip(sync: string): Promise<string | undefined>;
  compare(sync: string, ends: Ends): Promise<ComparedRevisions>;
  propose(sync: string, verb: PassAction, to: Revision | null): Promise<Proposal>;
  /** The plan that waits for approval, if it still has this id. */
  plan(sync: string, planId: string): Promise<Proposal>;
  act(sync: string, action: Action): Promise<ActionResult>;
}

export interface PageCalls {
  cluster(cluster: ClusterInfo): void;
  beat(clusterNowMs: number): void;
  fleet(news: Delta<SyncRow> & FleetState): void;
  detail(news: DetailNews): void;
  tree(sync: string, news: Delta<TreeNode> & TreeState): void;
  panel(state: PanelState): void;
}

export interface ClusterInfo {
  /** The kubeconfig's context. */
  readonly context: string;
  readonly server: string;
  readonly namespace: string;
}
