import type { Logger } from "pino";
import { readValue } from "../inputs/value.ts";
import { messageOf } from "../model/errors.ts";
import { HOME } from "../model/cluster.ts";
import { nameMatcher } from "../model/glob.ts";
import { printable } from "../model/text.ts";
import { notifications } from "../model/traffic.ts";
import { NOTICE_KINDS, type TargetSettings } from "../settings/on-call.ts";
import type { Report } from "../state/report.ts";
import { backoffMs } from "../time/backoff.ts";
import { rest } from "../time/waits.ts";
import type { PendingNotification } from "./backlog.ts";
import type { Channel, ChannelOptions, Delivery } from "./channel.ts";
import { github, gitlab } from "./commit-status.ts";
import { HttpPoster, Undelivered } from "./http-poster.ts";
import { slack } from "./slack.ts";
import { webhook } from "./webhook.ts";

const DEFAULT_KINDS = NOTICE_KINDS.filter((kind) => kind !== "repaired");
/** This many in a row take about ten minutes. */
const FAILURES_UNTIL_DELAYED = 12;

export interface RecipientOptions extends Omit<ChannelOptions, "poster"> {
  readonly log: Logger;
  /** Fires when no further request may start. */
  readonly stopping: AbortSignal;
  /** What a sync has ready for this recipient, oldest first. */
  readonly dueFrom: (sync: string) => Delivery[];
  /** The item was taken, or refused for good. */
  readonly onDone: (item: Delivery) => void;
}

/** One entry of `notifications.targets`: what it wants to hear, and the loop that sends that at the service's pace. */
export class Recipient {
  readonly settings: TargetSettings;
  /** Settles when it has nothing more to send, or has stopped. */
  sending: Promise<void> | undefined;
  readonly #options: RecipientOptions;
  readonly #life = new AbortController();
  readonly #poster: HttpPoster;
  readonly #channel: Channel;
  readonly #isNamed: (sync: string) => boolean;
  readonly #isCluster: (...names: string[]) => boolean;
  /** Syncs take turns. Those whose last attempt failed go last, so that an item that always fails holds up no other sync. */
  readonly #ready = new Set<string>();
  readonly #failed = new Set<string>();
  #failures = 0;
  #lastComplaint = "";

  constructor(settings: TargetSettings, options: RecipientOptions) {
    const { ca, syncs = [], clusters = [] } = settings;
    this.settings = settings;
    this.#options = options;
    this.#poster = new HttpPoster(async () => (ca ? readValue(options.inputs, ca) : ""), this.#life.signal);
    this.#channel = channelOf(settings, { ...options, poster: this.#poster });
    this.#isNamed = nameMatcher(syncs);
    this.#isCluster = nameMatcher(clusters);
    for (const result of ["sent", "failed", "delayed", "dropped"] as const) this.#count(result, 0);
  }

  follows(sync: string, { labels, cluster }: Report): boolean {
    const names = cluster === undefined ? [HOME, this.#options.cluster] : [cluster];
    return (
      this.#isCluster(...names) &&
      this.#isNamed(sync) &&
      Object.entries(this.settings.labels).every(([key, it]) => labels?.[key] === it)
    );
  }

  wants(item: PendingNotification): boolean {
    const { events = DEFAULT_KINDS } = this.settings;
    return this.#channel.takes(item) && (!("kind" in item) || events.some((it) => it === item.kind));
  }

  wake(sync: string): void {
    if (!this.#failed.has(sync)) this.#ready.add(sync);
    this.sending ??= this.#sendAll();
  }

  noteDropped(): void {
    this.#count("dropped", 1);
    this.#complain("Too many notifications are waiting, so the oldest are dropped.");
  }

  close(): void {
    this.#life.abort();
  }

  async #sendAll(): Promise<void> {
    const signal = AbortSignal.any([this.#options.stopping, this.#life.signal]);
    for (let sent = 0, waitMs = 0; await rest(Math.max(waitMs, this.#channel.pauseMs(sent)), signal); sent++) {
      const [first, ...more] = this.#nextBatch();
      if (first === undefined) break;
      waitMs = await this.#send([first, ...more]);
    }
    this.sending = undefined;
  }

  #nextBatch(): Delivery[] {
    const batch: Delivery[] = [];
    for (const queue of [this.#ready, this.#failed])
      for (const sync of queue) {
        if (batch.length >= this.#channel.mostAtOnce) return batch;
        queue.delete(sync);
        batch.push(...this.#options.dueFrom(sync).slice(0, this.#channel.mostAtOnce - batch.length));
      }
    return batch;
  }

  /** Answers with how long to leave the service alone. */
  async #send(items: readonly [Delivery, ...Delivery[]]): Promise<number> {
    try {
      await this.#poster.deliver(await this.#channel.buildRequest(items), this.#channel);
      this.#lastComplaint = "";
      this.#count("sent", items.length);
    } catch (error) {
      this.#complain(messageOf(error));
      const waitMs = error instanceof Undelivered ? error.waitMs : 0;
      if (waitMs !== undefined) {
        for (const { sync } of items) {
          this.#ready.delete(sync);
          this.#failed.add(sync);
        }
        if (++this.#failures >= FAILURES_UNTIL_DELAYED) this.#count("delayed", items.length);
        return Math.max(waitMs, backoffMs(this.#failures, 500, 120_000, Math.random()));
      }
      this.#count("failed", items.length);
    }
    this.#failures = 0;
    for (const item of items) {
      this.#options.onDone(item);
      this.#ready.add(item.sync);
    }
    return 0;
  }

  #count(result: "sent" | "failed" | "delayed" | "dropped", amount: number): void {
    notifications.add({ target: this.settings.name, result }, amount);
  }

  #complain(why: string): void {
    const target = this.settings.name;
    if (why !== this.#lastComplaint && !this.#life.signal.aborted)
      this.#options.log.warn({ reason: "NotificationFailed", target }, "Cannot notify %s. %s", target, printable(why));
    this.#lastComplaint = why;
  }
}

function channelOf(settings: TargetSettings, options: ChannelOptions): Channel {
  if (settings.slack) return slack(settings.slack.url, options);
  if (settings.webhook) return webhook(settings.webhook, options);
  if (settings.github) return github(settings.github, options);
  if (settings.gitlab) return gitlab(settings.gitlab, options);
  throw new Error(`The target ${settings.name} names no service.`);
}
