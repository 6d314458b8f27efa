import { groupOf, type ObjectRef } from "./identity.ts";
import type { JsonObject } from "./json.ts";

export interface FileLocation {
  /** From the repository's root. */
  readonly file: string;
  readonly line: number;
}

/** One object as Git declares it. Renders share it through their caches, so nothing may change it. */
export interface Manifest {
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
  readonly namespace: string | undefined;
  readonly body: JsonObject;
  readonly origin: FileLocation;
  /** Names one chart's `crds` folders, or its templates. Within either, helm lets an object come twice. */
  readonly chartPart?: string;
  /** The secret inputs of its file or build, and the values made from them, which no message may quote. */
  readonly secrets?: ReadonlySet<string>;
  /** Set if a field of it comes from a secret input. */
  readonly hidden?: Hidden;
  /** Set if it is the copy of an object that the sync interprets. */
  readonly copyOf?: ObjectRef;
}

export interface Hidden {
  /** The body with the same keys, items and lines, and `[hidden]` for what comes from a secret input. */
  readonly body: JsonObject;
  /** Those keys of it that may not be shown. */
  readonly keys: ReadonlySet<string>;
  /** Whether all is hidden, since its build does not render with stand-ins. */
  readonly isBlind: boolean;
}

export interface Skipped {
  readonly file: string;
  /** `hidden` is a dot folder or a dot file with a manifest's ending; `empty` is a file with no document. */
  readonly why:
    | "hidden"
    | "empty"
    | "empty resource"
    | "not an object"
    | "a link that is not followed"
    | "it is marked for Argo CD to skip"
    | "its target matches no object"
    | `${string} is a hook that is never run`
    | `${string} is a hook that runs only at removal`
    | `${string} is local config`
    | `${string} is in a chart's folder, and in none of its templates`
    | `${string} stays text, as variables fill only the values that a chart is given`
    | "the sync has no `jsonnet`"
    | "the sync has an upstream chart in its place"
    | `${string} is printed again in ${string}`;
}

export interface Rendered {
  readonly manifests: readonly Manifest[];
  readonly skipped: readonly Skipped[];
  readonly saved?: readonly SavedRender[];
  readonly charts?: readonly RenderedChart[];
  /** Merged over the settings, it replaces whatever moves in them, such as a chart's range, by what this render used. */
  readonly resolved?: JsonObject;
  readonly withheld?: WithheldManifests;
  readonly leftOut?: readonly LeftOut[];
  /** Set if a generator has asked about the cluster: the Secrets that describe it, as `namespace/name`. */
  readonly clusterSecrets?: readonly string[];
  /** Set if the interpreted object that stands for this very sync asks for no pruning. */
  readonly isPruneOff?: boolean;
}

/** An object that is rendered, and neither applied nor copied. One that was a member is released. */
export interface LeftOut {
  /** Its namespace is empty if its manifest names none. */
  readonly ref: ObjectRef;
  /** Set if it is only this field that has no effect. */
  readonly field?: string;
  /** A sentence. */
  readonly why: string;
  /** Whether the user loses nothing by it, as with the tool's own controllers. */
  readonly isMeant: boolean;
}

/** What lies beside an upstream chart and is left out, until a person lets it in. */
export interface WithheldManifests {
  readonly objects: readonly string[];
  /** Why it does not render. */
  readonly problem?: string;
}

export interface RenderedChart {
  readonly name: string;
  readonly version: string;
  /** What the paths of its templates start with, and so its manifests' `chartPart`. */
  readonly folder: string;
}

export function formatOrigin({ file, line }: FileLocation): string {
  return `${file}:${line}`;
}

/** A chart's output, as it has to be saved before any of it is applied. */
export interface SavedRender {
  /** The chart's folder. */
  readonly file: string;
  readonly release: string;
  readonly save: Uint8Array;
}

/** As it is written, since only a cluster can tell whether its kind has a namespace. `usual` stands in for a missing one. */
export function writtenRef({ apiVersion, kind, name, namespace }: Manifest, usual = ""): ObjectRef {
  return { group: groupOf(apiVersion), kind, namespace: namespace ?? usual, name };
}
