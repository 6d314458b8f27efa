import type { Container } from "./containers.ts";

/** A pod's node in the tree is one. */
export interface LoggedPod {
  /** The UID. */
  readonly id: string;
  readonly namespace: string;
  readonly name: string;
  readonly created: string;
  readonly containers?: readonly Container[] | undefined;
}

export interface LogQuery {
  /** `telling` is the latest run, after the previous one if that has just crashed. */
  readonly run: "latest" | "previous" | "telling";
  /** It has no effect on the previous run, which has ended. */
  readonly follow: boolean;
  /** Only the containers of this name. */
  readonly container?: string | undefined;
  /** How many of the lines that are there already, for each run of a container. All, if it is not set. */
  readonly tail?: number | undefined;
  readonly sinceMs?: number | undefined;
  /** How many containers are followed at once. */
  readonly mostStreams?: number | undefined;
  /** After this long with no line, a connection is replaced. */
  readonly silenceMs?: number | undefined;
}

export interface LogSource {
  readonly namespace: string;
  readonly pod: string;
  readonly container: string;
}

export interface LogLine extends LogSource {
  readonly type: "line";
  readonly isPrevious: boolean;
  /** In UTC with nine digits after the second, so that times sort as text. */
  readonly time: string;
  /** With no control character but tabs. */
  readonly text: string;
}

export type NoticeReason =
  | "NotStarted"
  | "NoPreviousRun"
  /** The run has printed nothing, or nothing in the time that was asked for. */
  | "Empty"
  /** There are lines before the `tail`. */
  | "Cut"
  | "Exited"
  | "Restarted"
  | "Gone"
  | "Forbidden"
  /** The node does not answer, or no longer has the log. */
  | "Unavailable"
  | "Reconnected"
  /** More containers run than are followed. It is of no one container, so its source is empty. */
  | "LeftOut"
  /** That has ended. */
  | "AllFollowed";

export interface LogNotice extends LogSource {
  readonly type: "notice";
  readonly reason: NoticeReason;
  /** Whole sentences, which do not name the source. */
  readonly message: string;
}

export type LogEntry = LogLine | LogNotice;

/** Gets entries of one container at a time. No more of that container is read until its promise is settled. */
export type LogSink = (entries: readonly LogEntry[]) => Promise<void> | void;
