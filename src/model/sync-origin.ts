/** What declares a sync: the settings file, a generator's folder or other entry, or a definition with the name of its ConfigMap. */
export interface SyncOrigin {
  readonly type: keyof typeof WORDS;
  readonly name: string;
}

/** A status stores its origin in these words, so they never change. */
const WORDS = {
  file: "the settings file",
  folder: "the folder ",
  entry: "the generated entry ",
  definition: "the ConfigMap ",
};

export const SETTINGS_FILE: SyncOrigin = { type: "file", name: "" };

export function isGenerated(origin: SyncOrigin | undefined): boolean {
  return origin?.type === "folder" || origin?.type === "entry";
}

const FOR_CLUSTER = { own: " in the agent's own cluster ", other: " in the cluster " };

/** The entry that a generator has made for a cluster. */
export function originIn(sync: string, cluster: string, isOwn: boolean): SyncOrigin {
  return { type: "entry", name: sync + FOR_CLUSTER[isOwn ? "own" : "other"] + cluster };
}

/** The name under which the agent's own cluster was declared, if an entry was made for that. */
export function ownClusterOf(origin: SyncOrigin | undefined): string | undefined {
  return origin?.type === "entry" ? origin.name.split(FOR_CLUSTER.own)[1] : undefined;
}

export function formatSyncOrigin({ type, name }: SyncOrigin): string {
  return WORDS[type] + name;
}

export function parseSyncOrigin(text: string | undefined): SyncOrigin | undefined {
  const type = (["folder", "entry", "definition"] as const).find((it) => text?.startsWith(WORDS[it]));
  if (text === undefined) return undefined;
  return type ? { type, name: text.slice(WORDS[type].length) } : SETTINGS_FILE;
}
