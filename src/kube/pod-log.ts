import type { IncomingMessage } from "node:http";
import { core, objectPath, queryString, type Api } from "./api.ts";

export interface LogRequest {
  readonly namespace: string;
  readonly pod: string;
  readonly container: string;
  readonly previous: boolean;
  readonly follow: boolean;
  readonly tailLines?: number | undefined;
  /** The API server passes it on to the node in whole seconds. */
  readonly sinceTime?: string | undefined;
}

/** The API server itself gives a node that is down 30 s. */
const LONGEST_START_MS = 10_000;

/** Nothing came for a while. With a quiet container, a dropped connection looks just the same. */
export class Silence extends Error {
  override readonly name = "Silence";
}

/** A container's log as it arrives, each line with its time in front. While the caller is busy, the node waits. */
export async function podLog(
  { client }: Api,
  { namespace, pod, previous, follow, tailLines, ...rest }: LogRequest,
  { signal, silenceMs }: { readonly signal: AbortSignal; readonly silenceMs: number },
): Promise<AsyncIterable<string>> {
  const query = queryString({
    ...rest,
    timestamps: "true",
    previous: previous ? "true" : undefined,
    follow: follow ? "true" : undefined,
    tailLines: tailLines?.toString(),
  });
  const path = `${objectPath(core("pods", namespace, pod))}/log${query}`;
  const response = await client.open({ method: "GET", path, accept: "*/*" }, { signal, timeoutMs: LONGEST_START_MS });
  // The socket's own timeout would also count the time that the caller takes, as behind a pager.
  response.socket?.setTimeout(0);
  return textsOf(response, silenceMs);
}

async function* textsOf(response: IncomingMessage, silenceMs: number): AsyncGenerator<string> {
  const listen = (): NodeJS.Timeout =>
    setTimeout(() => response.destroy(new Silence(`nothing came for ${silenceMs / 1000} s`)), silenceMs);
  let timer = listen();
  try {
    for await (const text of response.setEncoding("utf8")) {
      clearTimeout(timer);
      yield String(text);
      timer = listen();
    }
  } finally {
    clearTimeout(timer);
    response.destroy();
  }
}
