import ms from "ms";
import yoctoSpinner from "yocto-spinner";
import { messageOf, UsageError } from "../model/errors.ts";
import { withTimes } from "../model/phrase.ts";
import { printable } from "../model/text.ts";
import { parseDuration } from "../time/duration.ts";
import type { Board } from "../steer/board.ts";
import { namedAs } from "../steer/names.ts";
import { lookupIn, readableText } from "../steer/readable.ts";
import { toneOf, type SteeringResult, type SteeringRequest } from "../steer/requests.ts";
import { steer } from "../steer/steer.ts";
import { withDeadline } from "../time/waits.ts";
import { withBoard, type Wanted } from "./board.ts";
import type { Flags } from "./flags.ts";
import { paint, print, sayCluster, terminalWidth, say } from "./terminal.ts";
import { cut, wrap } from "./views/layout.ts";
import { plain } from "./views/notices.ts";

export interface SteeringFlags extends Flags {
  readonly timeout: string;
  readonly all?: boolean;
  readonly selector?: string;
  readonly reason?: string;
  readonly for?: string;
  readonly to?: string;
  readonly untilChange?: boolean;
  readonly settings?: string;
  readonly yes?: boolean;
}

export interface Steering {
  readonly board: Board;
  /** The wanted syncs, by their own names. */
  readonly names: readonly string[];
  /** Gives one wait for the agent its deadline. */
  readonly wait: <T>(work: (signal: AbortSignal) => Promise<T>) => Promise<T>;
  /** Makes the request of each sync, prints the answers and sets the exit code. Failures have no answer. */
  readonly ask: (names: readonly string[], request: SteeringRequest) => Promise<SteeringResult[]>;
}

export function durationMs(flag: string, text: string): number {
  const amountMs = parseDuration(text);
  if (!amountMs) throw new UsageError(`${flag} must be a duration such as 30s, 10m or 1h30m, not "${text}".`);
  return amountMs;
}

/** For the commands that write annotations. */
export async function withSteering(
  flags: SteeringFlags,
  wanted: Omit<Wanted, "watch">,
  work: (steering: Steering) => Promise<unknown>,
): Promise<void> {
  const timeoutMs = durationMs("--timeout", flags.timeout);
  await withBoard(flags, { ...wanted, watch: true }, async (board, stop, cluster, named) => {
    sayCluster(cluster, board.namespace);
    const wait: Steering["wait"] = (waiting) => waitingFor(board, timeoutMs, stop, waiting);
    const ask: Steering["ask"] = async (names, request) => {
      const results = await wait((signal) => Promise.allSettled(names.map((it) => steer(board, it, request, signal))));
      return results.flatMap((result) => tell(result, request, board) ?? []);
    };
    await work({ board, names: named, wait, ask });
  });
}

function tell(
  result: PromiseSettledResult<SteeringResult>,
  request: SteeringRequest,
  board: Board,
): SteeringResult | undefined {
  const shown = (text: string): string => printable(readableText(text, lookupIn(board.views.map(namedAs))), 2000);
  if (result.status === "rejected") {
    say(`error: ${shown(messageOf(result.reason))}`);
    process.exitCode = 1;
    return undefined;
  }
  const answer = result.value;
  const isSuccess = succeeded(answer, request);
  const text = wrap(plain(withTimes(shown(answer.message))), terminalWidth());
  const tone = toneOf(answer);
  print([paint(tone === "bad" ? "red" : tone === "warn" ? "yellow" : undefined, text)]);
  if (!isSuccess) process.exitCode = 1;
  return answer;
}

/** A saved suspension holds whoever writes next, and a sync that only `setpoint sync` runs can take a request in no other way. */
function succeeded({ outcome, view }: SteeringResult, { action }: SteeringRequest): boolean {
  if (outcome === "saved") return action === "suspend" || (view.agent.state === "none" && action !== "resync");
  return outcome === "done" || outcome === "unchanged";
}

/** Runs `work` with a deadline. A terminal shows meanwhile what the agent is doing. */
async function waitingFor<T>(
  board: Board,
  timeoutMs: number,
  stop: AbortSignal,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const text = (): string => cut(printable(activityOf(board)), (process.stderr.columns || Infinity) - 3);
  const spinner = process.stderr.isTTY ? yoctoSpinner({ text: text(), handleSignals: false }).start() : undefined;
  const unlisten = spinner && board.listen(() => (spinner.text = text()));
  try {
    return await withDeadline({ signal: stop, timeoutMs, reason: new Error(`gave up after ${ms(timeoutMs)}`) }, work);
  } finally {
    unlisten?.();
    spinner?.stop();
  }
}

function activityOf({ problem, views: [first, ...others] }: Board): string {
  const isBusy = others.length === 0 && first?.headline.phase === "Syncing";
  return problem?.message ?? (isBusy ? first.headline.message : "Waiting for the agent");
}
