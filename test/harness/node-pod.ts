// One pod on the stand-in node: in which order its containers run, and the status that follows from theirs.

import { Container, type Program } from "./container.ts";
import type { KubeObject } from "./objects.ts";

export interface PodEvent {
  type: "Normal" | "Warning";
  reason: string;
  message: string;
  container?: string;
}

const HOST = "127.0.0.1";

export class SimulatedPod {
  readonly inits: Container[];
  readonly mains: Container[];
  /** Those that have not been sent yet. */
  readonly events: PodEvent[] = [];
  readonly #startTime = new Date().toISOString();

  constructor(
    readonly object: KubeObject,
    programOf: (image: string) => Program,
  ) {
    const made = (specs: any[] = []) => specs.map(({ name, image }) => new Container(name, image, programOf(image)));
    this.inits = made(object.spec.initContainers);
    this.mains = made(object.spec.containers);
    this.#startNext();
  }

  container(name?: string) {
    return name === undefined ? this.mains[0] : [...this.inits, ...this.mains].find((it) => it.name === name);
  }

  /** Ends the container's run, and starts another if the pod's policy says so. */
  exit(container: Container, exitCode: number, reason?: string) {
    container.end(exitCode, reason);
    if (this.#restarts(container, exitCode)) this.#start(container);
    else this.#startNext();
  }

  status() {
    const isReady = this.mains.every((it) => it.status().ready);
    const isInitialized = this.inits.every((it) => this.#letsNextStart(it));
    const conditions = { PodScheduled: true, Initialized: isInitialized, ContainersReady: isReady, Ready: isReady };
    return {
      phase: this.#phase(),
      hostIP: HOST,
      startTime: this.#startTime,
      conditions: Object.entries(conditions).map(([type, holds]) => ({
        type,
        status: holds ? "True" : "False",
        reason: holds ? undefined : type === "Initialized" ? "ContainersNotInitialized" : "ContainersNotReady",
        lastTransitionTime: this.#startTime,
      })),
      initContainerStatuses: this.inits.map((it) => it.status()),
      containerStatuses: this.mains.map((it) => it.status()),
    };
  }

  #phase() {
    if (this.inits.some((it) => it.exitCode)) return "Failed";
    if (this.mains.some((it) => it.runs.length === 0)) return "Pending";
    if (this.mains.some((it) => it.exitCode === undefined)) return "Running";
    return this.mains.some((it) => it.exitCode) ? "Failed" : "Succeeded";
  }

  #isSidecar({ name }: Container) {
    return this.object.spec.initContainers?.some((it: any) => it.name === name && it.restartPolicy === "Always");
  }

  #letsNextStart(init: Container) {
    return this.#isSidecar(init) ? init.isRunning : init.exitCode === 0;
  }

  #runsOn(container: Container) {
    return this.inits.includes(container) ? this.#isSidecar(container) : this.object.spec.restartPolicy === "Always";
  }

  #restarts(container: Container, exitCode: number) {
    return this.#runsOn(container) || (exitCode !== 0 && this.object.spec.restartPolicy !== "Never");
  }

  #startNext() {
    const isNew = (it: Container) => it.waiting?.reason === "PodInitializing";
    for (const init of this.inits) {
      if (isNew(init)) this.#start(init);
      if (!this.#letsNextStart(init)) return;
    }
    for (const container of this.mains.filter(isNew)) this.#start(container);
  }

  /** A program that ends at once is restarted once, and then backs off for good, so that a test sees a steady state. */
  #start(container: Container) {
    const { name, image, program } = container;
    const { name: pod, namespace, uid } = this.object.metadata;
    const note = (type: PodEvent["type"], reason: string, message: string) =>
      this.events.push({ type, reason, message, container: name });
    if (program.isUnpullable) {
      container.waiting = { reason: "ImagePullBackOff", message: `Back-off pulling image "${image}"` };
      return void note("Warning", "Failed", `Failed to pull image "${image}": not found`);
    }
    container.start();
    note("Normal", "Started", `Started container ${name}`);
    const exitCode = program.exitCode ?? (program.runsOn || this.#runsOn(container) ? undefined : 0);
    if (exitCode === undefined) return;
    container.end(exitCode, program.reason);
    if (!this.#restarts(container, exitCode)) return;
    if (container.runs.length < 2) return this.#start(container);
    const message = `back-off 10s restarting failed container=${name} pod=${pod}_${namespace}(${uid})`;
    container.waiting = { reason: "CrashLoopBackOff", message };
    note("Warning", "BackOff", `Back-off restarting failed container ${name} in pod ${pod}_${namespace}(${uid})`);
  }
}
