import { SyncError } from "../model/errors.ts";
import { formatBytes, LIMITS } from "../model/limits.ts";
import { printable } from "../model/text.ts";

export interface TransportLimits {
  /** The longest wait for a connection, an answer or the next bytes. */
  readonly idleMs: number;
  readonly fetchBytes: number;
}

export type Headers = Readonly<Record<string, string>>;

export const TRANSPORT_LIMITS: TransportLimits = { idleMs: 20_000, fetchBytes: LIMITS.fetchBytes };
export const FLUSH = "0000";
/** What a server puts before an advertisement over HTTP, and isomorphic-git expects. */
export const SERVICE_LINE = `001e# service=git-upload-pack\n${FLUSH}`;
/** Ends an answer that trickles for ever. */
const LONGEST_REQUEST_MS = 10 * 60_000;

/** Carries requests to one repository's upload-pack service, and answers as smart HTTP does. */
export abstract class Transport {
  /** Whether every server gives out any commit that its refs lead to, and not just their tips. */
  abstract readonly servesAnyCommit: boolean;
  protected secrets: readonly (string | undefined)[] = [];

  constructor(
    readonly url: string,
    protected readonly limits: TransportLimits,
  ) {}

  /** With no body, asks for the advertisement. */
  abstract request(body: Buffer | undefined, headers: Headers, mostBytes?: number): Promise<Buffer>;

  abstract close(): void;

  /** `why` may quote the server, which may quote the credentials. */
  garbled(why: string): SyncError {
    const words = this.secrets.reduce<string>((text, secret) => (secret ? text.replaceAll(secret, "***") : text), why);
    return this.unreachable(printable(words, 200));
  }

  unreachable(why: string, advice = "Check the URL, the network and the Git server."): SyncError {
    return new SyncError("RepoUnreachable", `Cannot read ${this.url}: ${why}. ${advice}`, { retry: true });
  }

  protected async collect(answer: AsyncIterable<Buffer>, mostBytes = Infinity): Promise<Buffer> {
    const deadlineMs = performance.now() + LONGEST_REQUEST_MS;
    const chunks: Buffer[] = [];
    let bytes = 0;
    for await (const chunk of answer) {
      if ((bytes += chunk.length) > Math.min(mostBytes, this.limits.fetchBytes)) throw this.#tooLarge();
      if (performance.now() > deadlineMs) throw this.unreachable("it sends too slowly");
      chunks.push(chunk);
    }
    return Buffer.concat(chunks);
  }

  #tooLarge(): SyncError {
    const limit = formatBytes(this.limits.fetchBytes);
    const message = `A fetch from ${this.url} passed the limit of ${limit}. Use a smaller repository.`;
    return new SyncError("LimitExceeded", message);
  }
}

export function authFailed(message: string): SyncError {
  return new SyncError("RepoAuthFailed", message, { retry: true });
}
