// A channel turns pending notifications into HTTP requests for one service: Slack, a webhook, GitHub or GitLab.
import type { Inputs } from "../model/inputs.ts";
import type { Report } from "../state/report.ts";
import type { PendingNotification } from "./backlog.ts";
import type { HttpErrorPolicy, HttpPoster, Post } from "./http-poster.ts";
import type { Permits } from "./permits.ts";

/** An item on its way, with its sync's name and latest report. */
export type Delivery<Item extends PendingNotification = PendingNotification> = Item & {
  readonly sync: string;
  readonly report: Report;
  /** For a notice about a whole cluster: those of its syncs that the target follows. */
  readonly syncs?: readonly string[];
};

export interface ChannelOptions {
  /** What notifications call the agent's own. */
  readonly cluster: string;
  readonly inputs: Inputs;
  readonly poster: HttpPoster;
  readonly permits: Permits;
}

export interface Channel<Item extends PendingNotification = PendingNotification> extends HttpErrorPolicy {
  takes(item: PendingNotification): boolean;
  /** How many items one request can carry. */
  readonly mostAtOnce: number;
  /** The wait before a request that follows `sent` others with no lull. */
  pauseMs(sent: number): number;
  /** Asked anew for each attempt, since a secret may have been rotated and a signature is dated. */
  buildRequest(items: readonly [Delivery<Item>, ...Delivery<Item>[]]): Promise<Post>;
}
