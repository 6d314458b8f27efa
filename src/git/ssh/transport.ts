import PQueue from "p-queue";
import type { Client, ClientChannel } from "ssh2";
import { codeOf, messageOf, SyncError } from "../../model/errors.ts";
import type { Credentials } from "../credentials.ts";
import { FLUSH, type Headers, SERVICE_LINE, Transport, type TransportLimits } from "../transport.ts";
import type { SshAddress } from "../url.ts";
import { sshLoginOf } from "./login.ts";
import { complaintOf, endOfAdvertisement, isSessionRefused, startUploadPack } from "./upload-pack.ts";

interface Link {
  readonly stamp: string;
  readonly client: Client;
  readonly ready: Promise<void>;
  readonly unused: NodeJS.Timeout;
  hasServed: boolean;
}

const UNUSED_MS = 5 * 60_000;
const MOST_SESSIONS = 4;

/** Runs `git-upload-pack` once for each request, all on one kept connection. */
export class GitSsh extends Transport {
  readonly servesAnyCommit = false;
  readonly #sessions = new PQueue({ concurrency: MOST_SESSIONS });
  #link: Link | undefined;
  #closed = false;

  constructor(
    private readonly address: SshAddress,
    private readonly credentials: Credentials,
    limits: TransportLimits,
  ) {
    super(address.url, limits);
  }

  async request(body: Buffer | undefined, headers: Headers, mostBytes?: number): Promise<Buffer> {
    const answer = await this.#sessions.add(() => this.#attempt(body, headers, mostBytes));
    return answer ?? this.request(body, headers, mostBytes);
  }

  /** Undefined if it is worth another try at once. */
  async #attempt(body: Buffer | undefined, headers: Headers, mostBytes?: number): Promise<Buffer | undefined> {
    const link = await this.#currentLink();
    const isReused = link.hasServed;
    try {
      await link.ready;
      const output = await this.#run(link, body, headers, mostBytes);
      link.hasServed = true;
      return body ? output.subarray(endOfAdvertisement(output)) : Buffer.concat([Buffer.from(SERVICE_LINE), output]);
    } catch (error) {
      // The server allows fewer sessions at once. Hanging up would cut off those that it has let in.
      if (isSessionRefused(error) && this.#sessions.pending > 1) return void (this.#sessions.concurrency = 1);
      if (!link.hasServed || !(error instanceof SyncError)) this.#drop(link);
      if (error instanceof SyncError) throw error;
      // The server may close a kept connection just as we use it.
      if (isReused) return undefined;
      throw this.garbled(codeOf(error) ?? messageOf(error));
    }
  }

  close(): void {
    this.#closed = true;
    this.#drop(this.#link);
  }

  /** A changed key or known_hosts gets a new connection, and so a new check. */
  async #currentLink(): Promise<Link> {
    const { connect, createClient } = await import("./connect.ts");
    const login = await sshLoginOf(this.address, await this.credentials.read());
    if (this.#closed) throw this.unreachable("Setpoint is stopping");
    const stamp = JSON.stringify(login);
    if (this.#link?.stamp !== stamp) {
      this.#drop(this.#link);
      const client = createClient().on("close", () => this.#drop(link));
      const ready = connect(client, this.address, login, this.limits.idleMs);
      const unused = setTimeout(() => this.#drop(link), UNUSED_MS).unref();
      const link: Link = { stamp, client, ready, unused, hasServed: false };
      this.#link = link;
    }
    return this.#link;
  }

  #drop(link: Link | undefined): void {
    if (this.#link === link) this.#link = undefined;
    clearTimeout(link?.unused);
    link?.client.destroy();
  }

  async #run(link: Link, body: Buffer | undefined, headers: Headers, mostBytes?: number): Promise<Buffer> {
    const { idleMs } = this.limits;
    let isSilent = false;
    const silence = setTimeout(() => {
      isSilent = true;
      this.#drop(link);
    }, idleMs).unref();
    let channel: ClientChannel | undefined;
    try {
      channel = await startUploadPack(link.client, this.address, headers);
      const complaint = complaintOf(channel);
      const collecting = this.collect(channel, mostBytes);
      channel.on("data", () => [silence, link.unused].forEach((timer) => timer.refresh()));
      channel.end(body ?? FLUSH);
      const output = await collecting;
      if (output.length > 0 && !isSilent) return output;
      const said = await complaint;
      throw said ? this.garbled(`it said "${said}"`) : new Error("it closed the connection");
    } catch (error) {
      throw isSilent ? this.unreachable(`no answer for ${idleMs / 1000} s`) : error;
    } finally {
      clearTimeout(silence);
      channel?.close();
    }
  }
}
