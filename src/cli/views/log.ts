import { uniq } from "es-toolkit";
import type { LogEntry, LogLine, LogSource, NoticeReason } from "../../inspect/log-entry.ts";
import { illness } from "../../inspect/tree-node.ts";
import type { Placed } from "../../inspect/triage.ts";
import { formatRef } from "../../model/identity.ts";
import { printable } from "../../model/text.ts";
import type { LogsFlags } from "../inspect-options.ts";
import { paint, print, say } from "../terminal.ts";

/** Lines go to standard output, and all that is said about them to standard error. */
export class LogView {
  #pods = new Map<string, Placed>();
  #showsNamespaces = false;
  readonly #headed = new WeakSet<Placed>();
  readonly #reasons = new Set<NoticeReason>();
  readonly #refused = new Set<string>();

  constructor(private readonly flags: Pick<LogsFlags, "grep" | "timestamps" | "prefix">) {}

  /** Takes the pods whose entries may come, and gives them back. */
  introduce(pods: readonly Placed[]): readonly Placed[] {
    const before = this.#pods;
    this.#showsNamespaces ||= uniq(pods.map(({ namespace }) => namespace)).length > 1;
    this.#pods = new Map(pods.map((pod) => [`${pod.namespace}/${pod.name}`, pod]));
    for (const [key, pod] of this.#pods) {
      const earlier = before.get(key);
      if (earlier && this.#headed.has(earlier)) this.#headed.add(pod);
    }
    return pods;
  }

  /** Whether such a notice has come. */
  has(reason: NoticeReason): boolean {
    return this.#reasons.has(reason);
  }

  /** A missing right is told once for each namespace, and a search leaves out what does not bear on its result. */
  sift(entries: readonly LogEntry[]): LogEntry[] {
    const { grep } = this.flags;
    return entries.filter((entry) => {
      if (entry.type === "line") return grep?.test(entry.text) ?? true;
      const { reason, namespace } = entry;
      this.#reasons.add(reason);
      if (reason === "Forbidden") return !this.#refused.has(namespace) && this.#refused.add(namespace);
      return !grep || !["Empty", "Exited", "Restarted", "NoPreviousRun"].includes(reason);
    });
  }

  /** The entries are those of one container. */
  print(entries: readonly LogEntry[]): void {
    const [first] = entries;
    if (!first) return;
    const pod = this.#pods.get(`${first.namespace}/${first.pod}`);
    if (pod && illness(pod) > 0 && !this.#headed.has(pod)) {
      this.#headed.add(pod);
      const owner =
        pod.member.id === pod.id ? "" : ` of ${pod.member.isHook ? "the hook " : ""}${formatRef(pod.member)}`;
      say(printable(`Pod ${pod.name}${owner} is ${pod.health}: ${pod.summary}`));
    }
    const source = this.#nameOf(first);
    const [latest, previous] = [source, `${source} (previous)`].map((it) =>
      this.flags.prefix ? `${paint(pod && illness(pod) > 0 ? "red" : "cyan", it)} ` : "",
    );
    const format = ({ isPrevious, time, text }: LogLine): string =>
      `${isPrevious ? previous : latest}${this.flags.timestamps ? `${time} ` : ""}${text}`;
    let lines: string[] = [];
    for (const entry of entries) {
      if (entry.type === "line") lines.push(format(entry));
      else {
        print(lines);
        lines = [];
        say(`-- ${entry.pod === "" || entry.reason === "Forbidden" ? "" : `${source}: `}${entry.message}`);
      }
    }
    print(lines);
  }

  #nameOf({ namespace, pod, container }: LogSource): string {
    return printable(`${this.#showsNamespaces ? `${namespace}/` : ""}${pod}/${container}`);
  }
}
