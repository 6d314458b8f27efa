import { digest } from "./digest.ts";
import { formatRef, kindId, type GroupKind, type ObjectRef } from "./identity.ts";
import { ANNOTATION } from "./names.ts";
import { printable } from "./text.ts";

/** Why a member that has left Git is not deleted. */
export type Hold =
  | { readonly code: "AsksConfirmation" | "UnknownPolicy" | "KindUnlisted" | "ApplyFailed" }
  | { readonly code: "AgentsOwn"; readonly part: OwnPart }
  /** Without an object, only the sync's status tells that it has members in the Namespace or of the CRD. */
  | { readonly code: "InUse"; readonly sync: string; readonly object: ObjectRef | undefined }
  | { readonly code: "LocalConfig"; readonly marker: string }
  | { readonly code: "DeployedByOtherTool"; readonly tool: string }
  | { readonly code: "HoldsData"; readonly kind: string }
  | StorageHold
  | { readonly code: "UndeclaredKeys"; readonly keys: readonly string[] }
  | { readonly code: "OverLimit"; readonly deletes: number; readonly members: number; readonly limit: string }
  /** Its removal looks like an accident, or was held earlier. The cause is text, since the status stores it so. */
  | { readonly code: "Suspected" | "HeldEarlier"; readonly because: string }
  | { readonly code: "FinalizersMayNeedIt" | "DataMayNeedIt"; readonly of: ObjectRef }
  /** A Namespace or CRD with a spared member in it, which an approval deletes too or leaves in place. */
  | { readonly code: "ContainsSpared"; readonly member: ObjectRef; readonly mayGo: boolean }
  | ({ readonly code: "StillNeeded" } & ConfigNeed)
  /** It passes by itself, once the other sync is put right. */
  | { readonly code: "MayHaveMoved"; readonly sync: string; readonly why: Doubt }
  /** These stand for a whole set in a cluster that its sync has left. */
  | { readonly code: "ClusterLeft" | "OnlyCopy"; readonly cluster: string }
  | { readonly code: "ClusterOutOfReach"; readonly cluster: string; readonly reason: string }
  | { readonly code: "KindMisspelt"; readonly declared: GroupKind };

export type OwnPart = "namespace" | "state" | "installation" | "rights" | "workload";

export type StorageHold =
  | { readonly code: "OwnsStorage"; readonly storage: ObjectRef }
  | { readonly code: "MayOwnStorage"; readonly unlisted: string };

/** Why a ConfigMap or Secret that has left Git cannot go. */
export interface ConfigNeed {
  readonly user: ObjectRef;
  /** The other sync that declares the user. */
  readonly sync: string | undefined;
  /** The custom resource that Git now has make it. */
  readonly maker: ObjectRef | undefined;
}

/** Why it is not known what another sync declares. */
export type Doubt = "Unreadable" | "DefinitionsUnlisted" | "Refused" | "NotInForce" | "MayDeclareSyncs";

const DOUBTS: Record<Doubt, string> = {
  Unreadable: "whose source cannot be read",
  DefinitionsUnlisted: "since the definitions cannot be listed",
  Refused: "which is refused",
  NotInForce: "whose settings in Git are not in force yet",
  MayDeclareSyncs: "whose source cannot be read and may declare new syncs",
};

export function describeHold(hold: Hold): string {
  switch (hold.code) {
    case "AsksConfirmation":
      return "its sync options ask for confirmation";
    case "UnknownPolicy":
      return `its ${ANNOTATION.deletionPolicy} is neither abandon nor delete`;
    case "KindUnlisted":
      return "it may take along members of a kind that cannot be listed";
    case "ApplyFailed":
      return "nothing is pruned until every object applies";
    case "AgentsOwn":
      return `it is the agent's own ${hold.part}`;
    case "InUse":
      return hold.object
        ? `the sync ${hold.sync} still declares ${formatRef(hold.object)}`
        : `the sync ${hold.sync} still has members that would go with it`;
    case "LocalConfig":
      return `it is marked ${hold.marker}, and so is no longer applied`;
    case "DeployedByOtherTool":
      return `${hold.tool} deploys it too`;
    case "HoldsData":
      return `deleting a ${hold.kind} can destroy data`;
    case "OwnsStorage":
      return `it would take ${formatRef(hold.storage)} with it`;
    case "MayOwnStorage":
      return `it may own storage, and ${hold.unlisted} cannot be listed`;
    case "UndeclaredKeys":
      return `it has keys that did not come from Git: ${printable(hold.keys.join(", "), 100)}`;
    case "OverLimit":
      return `${hold.deletes} of ${hold.members} members left at once, more than pruneLimit (${hold.limit})`;
    case "Suspected":
    case "HeldEarlier":
      return hold.because;
    case "FinalizersMayNeedIt":
      return `it left together with ${formatRef(hold.of)}, whose finalizers may need it`;
    case "DataMayNeedIt":
      return `it left together with ${formatRef(hold.of)}, whose data may need it`;
    case "ContainsSpared":
      return `it would take ${formatRef(hold.member)} with it`;
    case "StillNeeded": {
      const needed = `${formatRef(hold.user)}${hold.sync === undefined ? "" : ` of the sync ${hold.sync}`} still needs it`;
      return hold.maker ? `${needed}, and ${formatRef(hold.maker)} has not taken it over` : needed;
    }
    case "MayHaveMoved":
      return `it may have moved to the sync ${hold.sync}, ${DOUBTS[hold.why]}`;
    case "ClusterLeft":
      return `the sync has left the cluster ${hold.cluster}; an approval deletes nothing there`;
    case "OnlyCopy":
      return `the sync has left the cluster ${hold.cluster}, and the new one does not have every object yet`;
    case "ClusterOutOfReach":
      return `the cluster that was ${hold.cluster} is replaced or out of reach (${hold.reason}); an approval forgets the members there, and leaves them running`;
    case "KindMisspelt":
      return `Git declares its name as ${kindId(hold.declared)}, which the cluster does not serve`;
  }
}

function isApprovable(hold: Hold): boolean {
  if (hold.code === "ContainsSpared") return hold.mayGo;
  if (hold.code === "StillNeeded") return hold.maker !== undefined;
  return hold.code !== "AgentsOwn" && hold.code !== "InUse" && hold.code !== "KindMisspelt" && hold.code !== "OnlyCopy";
}

/** Whether an approval only ends the record of what is held, and deletes nothing. */
export function isForgotten({ code }: Hold): boolean {
  return code === "ClusterLeft" || code === "ClusterOutOfReach";
}

/** A hold with what follows from it. */
export interface Held {
  readonly hold: Hold;
  readonly reason: string;
  readonly approvable: boolean;
}

export function heldFor(hold: Hold): Held {
  return { hold, reason: describeHold(hold), approvable: isApprovable(hold) };
}

/** What an approval has to name. */
export function heldIdOf(held: readonly { readonly uid: string; readonly approvable: boolean }[]): string | undefined {
  const marks = held.map(({ uid, approvable }) =>
    // Guard: the id covers which would stay, or an approval could delete one that was shown as staying.
    approvable ? uid : `${uid} stays`,
  );
  return held.length === 0 ? undefined : `h${digest(marks.toSorted().join()).toString("hex", 0, 6)}`;
}
