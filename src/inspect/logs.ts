import PQueue from "p-queue";
import type { Api } from "../kube/api.ts";
import { clusterNowMs } from "../kube/clock.ts";
import type { Cluster } from "../kube/cluster.ts";
import { count, listSome } from "../model/text.ts";
import { ContainerLog } from "./container-log.ts";
import type { Container } from "./containers.ts";
import type { LoggedPod, LogQuery, LogSink } from "./log-entry.ts";

export const MOST_STREAMS = 50;
const BACKLOGS_AT_ONCE = 8;

interface Wanted {
  readonly key: string;
  readonly pod: LoggedPod;
  readonly container: Container;
}

/** The logs of a changing set of pods, as one stream: what is there already, container by container, and then what comes. */
export class Logs {
  readonly #logs = new Map<string, ContainerLog>();
  readonly #backlogs = new PQueue({ concurrency: BACKLOGS_AT_ONCE });
  readonly #leaving = new Set<ContainerLog>();
  /** Settled once every backlog so far has been told. */
  #told: Promise<void> = Promise.resolve();
  #startedMs: number | undefined;
  #leftOut = 0;
  #isClosed = false;

  /** `cluster` is asked for each request, so that a log goes on through a new connection to the same cluster. */
  constructor(
    private readonly cluster: () => Cluster | undefined,
    private readonly query: LogQuery,
    private readonly sink: LogSink,
  ) {}

  /**
   * Takes the pods as they are now, the most important first. To follow, call it whenever they change. It is settled once
   * what they have printed so far has been told.
   */
  cover(pods: readonly LoggedPod[]): Promise<void> {
    if (this.#isClosed) return this.#told;
    const { container: only, mostStreams = MOST_STREAMS } = this.query;
    const wanted = pods.flatMap((pod) =>
      (pod.containers ?? [])
        .filter(({ name }) => only === undefined || name === only)
        .map((container) => ({ key: `${pod.id}/${container.name}`, pod, container })),
    );
    const running = wanted.filter(({ container }) => container.state === "running");
    const leftOut = new Set(this.#follows ? running.slice(mostStreams) : []);
    const keys = new Set(wanted.map(({ key }) => key));
    for (const [key, log] of this.#logs) if (!keys.has(key)) this.#letGo(key, log);
    const added = wanted.filter(({ key }) => !this.#logs.has(key)).map((it) => this.#add(it));
    for (const it of wanted) this.#logs.get(it.key)?.update(it.container, leftOut.has(it));
    if (leftOut.size > 0 !== this.#leftOut > 0) this.#sayLeftOut([...leftOut], mostStreams);
    this.#leftOut = leftOut.size;
    this.#startedMs ??= clusterNowMs();
    if (this.#follows) for (const log of added) void this.#told.then(() => log.follow());
    return this.#told;
  }

  close(): void {
    this.#isClosed = true;
    for (const log of [...this.#logs.values(), ...this.#leaving]) log.close();
  }

  get #follows(): boolean {
    return this.query.follow && this.query.run !== "previous";
  }

  /** Several backlogs are asked for at once, and each is told in its turn. */
  #add({ key, pod, container }: Wanted): ContainerLog {
    const turn = this.#told;
    // All that a pod prints is news if it was made since the start, whose time is known to a second.
    const isNew = Date.parse(pod.created) + 1000 >= (this.#startedMs ?? Infinity);
    const query = isNew ? { ...this.query, tail: undefined } : this.query;
    const log = new ContainerLog(this.#api, pod, container, query, (entries) => turn.then(() => this.sink(entries)));
    this.#logs.set(key, log);
    this.#told = this.#backlogs.add(() => log.readBacklog()).then(() => turn);
    return log;
  }

  #letGo(key: string, log: ContainerLog): void {
    this.#logs.delete(key);
    this.#leaving.add(log);
    void log.leave().then(() => this.#leaving.delete(log));
  }

  #sayLeftOut(leftOut: readonly Wanted[], mostStreams: number): void {
    const names = leftOut.map(({ pod, container }) => `${pod.name}/${container.name}`);
    const message =
      names.length === 0
        ? "Every container is followed again."
        : `At most ${count(mostStreams, "container")} can be followed at once. Left out: ${listSome(names, 3)}.`;
    const reason = names.length === 0 ? "AllFollowed" : "LeftOut";
    this.#told = this.#told.then(async () => {
      if (!this.#isClosed)
        await this.sink([{ type: "notice", namespace: "", pod: "", container: "", reason, message }]);
    });
  }

  readonly #api = (): Api => {
    const cluster = this.cluster();
    if (!cluster) throw new Error("the cluster is out of reach.");
    return cluster.api;
  };
}
