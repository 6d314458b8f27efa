import { randomBytes } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { gunzipSync, gzipSync } from "node:zlib";
import { attempt } from "es-toolkit";
import pRetry from "p-retry";
import { z } from "zod";
import type { LeaseHolder } from "../applyset/lease-holder.ts";
import type { Parents } from "../applyset/parents.ts";
import { core, uidOf, versionOf, type Address, type Api } from "../kube/api.ts";
import { tolerate } from "../kube/errors.ts";
import { LEASE_TYPE } from "../kube/lease.ts";
import { shortDigest } from "../model/digest.ts";
import { messageOf } from "../model/errors.ts";
import { parseJson, textAt, type Json, type JsonObject } from "../model/json.ts";
import { backoffMs, UNTIL_IT_WORKS } from "../time/backoff.ts";
import { rest, withDeadline } from "../time/waits.ts";
import type { Job, WorkQueue } from "../time/work-queue.ts";
import { claimSchema, questionSchema, type Asking, type Claim, type Question } from "./question.ts";

/** How the live replicas of an agent split its syncs. */
export interface ShardSplit {
  /** Sorted, with this process's own. */
  readonly leases: readonly string[];
  has(sync: string): boolean;
}

export interface ExchangeParts {
  readonly api: Api;
  readonly namespace: string;
  readonly agent: string;
  readonly holder: LeaseHolder;
  readonly parents: Parents;
  readonly queue: WorkQueue;
  readonly shards: ShardSplit;
  /** Two shards that have the same digest have read the same settings. */
  readonly settingsDigest: () => string;
  readonly signal: AbortSignal;
}

/** Gives what the syncs of this shard say. */
type Answerer = (question: Question, asking: Asking) => Promise<Claim[]>;

/** `view` is a digest of the shards and the settings. If all have the same, every sync has been answered for. */
const answerSchema = z.object({ view: z.string(), claims: z.array(claimSchema) });

const QUESTION_KEY = "question";
const LOOK_MS = 1000;
const MOST_UNZIPPED_BYTES = 32 * 1024 * 1024;

/**
 * Carries questions between the shards of one agent. The asker puts each into a ConfigMap, which every other shard sees
 * by its watch of the statuses, and answers under the name of its Lease. The ConfigMap goes with the asker's Lease.
 */
export class ShardExchange {
  readonly shards: ShardSplit;
  readonly #parts: ExchangeParts;
  readonly #answerHere: Answerer;
  readonly #prefix: string;
  readonly #ownPrefix: string;
  /** Emits the name of a question of our own when it changes, and of another's when it is withdrawn. */
  readonly #changes = new EventEmitter();
  readonly #answering = new Map<string, Job>();
  #serial = 0;

  /** It answers from now on, so this process has to know the syncs. */
  constructor(parts: ExchangeParts, answerHere: Answerer) {
    this.#answerHere = answerHere;
    this.shards = parts.shards;
    this.#parts = parts;
    this.#prefix = `setpoint-question-${parts.agent}.`;
    this.#ownPrefix = `${this.#prefix}${randomBytes(4).toString("hex")}.`;
    const { parents, signal } = parts;
    parents.listen((name, version) => this.#hear(name, version !== undefined));
    for (const name of parents.names) this.#hear(name, true);
    signal.addEventListener("abort", () => this.#answering.forEach((job) => void job.close()));
  }

  /** The claims of every shard, our own first. It asks again until all have answered under one view. */
  async ask(question: Question, asking: Asking): Promise<Claim[]> {
    const { pending, signal } = asking;
    for (let tries = 1; ; tries++) {
      const view = this.#view();
      const theirs = this.#askOthers(question, view, pending ?? new Set(), signal).catch((error: unknown) => {
        pending?.add(`the other shards (the question cannot be put: ${messageOf(error)})`);
      });
      const [own, others] = await Promise.all([this.#answerHere(question, asking), theirs]);
      if (others && view === this.#view()) return [...own, ...others];
      await rest(backoffMs(tries, 250, 10_000, Math.random()), signal);
      signal.throwIfAborted();
    }
  }

  #view(): string {
    return shortDigest(`${this.shards.leases.join()} ${this.#parts.settingsDigest()}`);
  }

  /** Undefined if a shard has another view. */
  async #askOthers(
    question: Question,
    view: string,
    pending: Set<string>,
    signal: AbortSignal,
  ): Promise<Claim[] | undefined> {
    const { api, namespace, holder } = this.#parts;
    const others = this.shards.leases.filter((it) => it !== holder.lease);
    if (others.length === 0) return [];
    const address = core("configmaps", namespace, `${this.#ownPrefix}${++this.#serial}`);
    const call = { signal, priority: "urgent" } as const;
    const owner = { ...LEASE_TYPE, name: holder.lease, uid: holder.held?.uid };
    const metadata = { name: address.name, ownerReferences: [owner] };
    const body = { apiVersion: "v1", kind: "ConfigMap", metadata, binaryData: { [QUESTION_KEY]: zipped(question) } };
    const changed = (): Promise<unknown> =>
      withDeadline({ signal, timeoutMs: LOOK_MS }, (stop) => once(this.#changes, address.name, { signal: stop })).catch(
        () => undefined,
      );

    try {
      let next = changed();
      let seen: JsonObject | undefined = await api.create(address, body, call);
      while (seen && view === this.#view()) {
        const answers = others.map((lease) => answerSchema.safeParse(unzipped(seen, lease)).data);
        for (const [at, lease] of others.entries())
          pending[answers[at]?.view === view ? "delete" : "add"](`the shard ${lease}`);
        // Guard: an answer counts only if it is given for the same shards and the same settings.
        if (answers.some((it) => it && it.view !== view)) return undefined;
        // Guard: a prune waits for the answer of every shard.
        if (answers.every((it) => it !== undefined)) return answers.flatMap((it) => it?.claims ?? []);
        await next;
        next = changed();
        seen = await api.get(address, call);
      }
      for (const lease of others) pending.delete(`the shard ${lease}`);
      return undefined;
    } finally {
      void this.#withdraw(address);
    }
  }

  async #withdraw(address: Address): Promise<void> {
    const { api, signal } = this.#parts;
    const remove = async (): Promise<void> => {
      const seen = await api.get(address, { signal, metadataOnly: true });
      const uid = uidOf(seen);
      if (seen) await api.delete(address, { uid, resourceVersion: versionOf(seen) }, { signal });
    };
    await pRetry(remove, { ...UNTIL_IT_WORKS, signal }).catch(() => undefined);
  }

  #hear(name: string, exists: boolean): void {
    if (name.startsWith(this.#ownPrefix)) return void this.#changes.emit(name);
    if (!name.startsWith(this.#prefix) || this.#answering.has(name) === exists) return;
    void this.#answering.get(name)?.close();
    if (!exists) {
      if (this.#answering.delete(name)) this.#changes.emit(name);
      return;
    }
    const job = this.#parts.queue.job("questions", ({ signal }) => this.#answer(name, signal));
    this.#answering.set(name, job);
    job.add();
    void this.#parts.queue.makeWay(once(this.#changes, name));
  }

  async #answer(name: string, signal: AbortSignal): Promise<void> {
    const { api, namespace, holder } = this.#parts;
    const [address, call] = [core("configmaps", namespace, name), { signal, priority: "urgent" } as const];
    const [view, nowMs] = [this.#view(), performance.now()];
    const question = questionSchema.safeParse(unzipped(await api.get(address, call), QUESTION_KEY)).data;
    if (!question) return;
    const claims = await this.#answerHere(question, { freshness: { notBeforeMs: nowMs, heardMs: nowMs }, signal });
    const binaryData = { [holder.lease]: zipped({ view: view === this.#view() ? view : "", claims }) };
    await api.patch(address, { binaryData }, undefined, { ...call, metadataOnly: true }).catch(tolerate(404));
  }
}

function zipped(value: object): string {
  return gzipSync(JSON.stringify(value)).toString("base64");
}

function unzipped(configMap: JsonObject | undefined, key: string): Json | undefined {
  const bytes = Buffer.from(textAt(configMap, "binaryData", key) ?? "", "base64");
  return (
    attempt(() => parseJson(gunzipSync(bytes, { maxOutputLength: MOST_UNZIPPED_BYTES }).toString()))[1] ?? undefined
  );
}
