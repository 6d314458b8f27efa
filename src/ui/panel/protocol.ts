// What the page and the command say to each other about one member, or one of its children.

import type { ObjectDiff } from "../../diff/result.ts";
import type { EventsState } from "../../inspect/events.ts";
import type { LogQuery, NoticeReason } from "../../inspect/log-entry.ts";
import type { Commit } from "../../model/source.ts";

export interface ObjectName {
  readonly sync: string;
  /** As reports name it: `Kind namespace/name`. */
  readonly object: string;
  /** Tells two kinds of one name apart. */
  readonly group?: string | undefined;
}

export interface PanelWish extends ObjectName {
  /** It never uncovers a Secret. */
  readonly showsSecrets: boolean;
}

export interface Condition {
  readonly type: string;
  readonly status: string;
  readonly reason: string;
  readonly message: string;
  readonly since: string;
}

export interface LiveObject {
  readonly yaml: string;
  /** Changes when anything but its status does. */
  readonly stamp: string;
  readonly conditions: readonly Condition[];
  /** By the name of the container. */
  readonly images: Readonly<Record<string, string>>;
}

/** `fields` are those that come from secret inputs. It is `all` while nothing tells which those are. */
export type Hidden = "none" | "fields" | "all";

export interface PanelState extends EventsState {
  readonly wish: PanelWish;
  /** Undefined until it has been read, and once it is gone. */
  readonly live: LiveObject | undefined;
  /** Why it cannot be read. */
  readonly problem: string | undefined;
  readonly hidden: Hidden;
}

export interface Declaration {
  readonly commit: Commit;
  /** Undefined if that commit does not have the object. */
  readonly object: { readonly origin: string; readonly yaml: string } | undefined;
}

export interface Difference {
  readonly commit: Commit;
  /** Undefined if there is none. */
  readonly diff: ObjectDiff | undefined;
  /** Unset if settings such as `ignore` are not known. */
  readonly isExact: boolean;
}

export interface LogWish extends ObjectName, Pick<LogQuery, "run" | "container" | "tail"> {
  /** Of the pods below the object, only this one. */
  readonly pod?: string | undefined;
}

/** `source` is `pod/container`. The last item is set if the text is a word about the log, and no line of it. */
export type LogRow = readonly [time: string, source: string, text: string, notice?: NoticeReason];

export interface LogBatch {
  readonly rows: readonly LogRow[];
  /** Whether all that was there at the start has now been sent. */
  readonly isLoaded: boolean;
}

export interface PanelCalls {
  /** Follows this one object of the sync that is viewed, or none. */
  inspect(wish: PanelWish | null): void;
  declaration(name: ObjectName): Promise<Declaration>;
  difference(name: ObjectName): Promise<Difference>;
  /** Starts on these logs in place of any others, or stops. */
  openLogs(wish: LogWish | null): void;
  /** Waits for more. No more is read from the cluster than the page takes. */
  readLogs(): Promise<LogBatch>;
}
