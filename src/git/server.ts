import { hash } from "node:crypto";
import { type HttpClient, listServerRefs } from "isomorphic-git";
import { printable } from "../model/text.ts";
import type { GitHttp } from "./http.ts";
import { Damaged } from "./objects.ts";
import { fetchRequest, isComplete, listRequest, receivePack, Refusal, throwIfRefusal } from "./protocol.ts";
import { commitNotFound, type Refs, unsupportedFormat } from "./source.ts";

/** A Git server, asked as little as possible. */
export class Server {
  /** A version 2 advertisement lists no refs, so keeping it makes a poll one request. */
  #greeting: Buffer | undefined;
  #version: number | undefined;
  #last: { digest: string; refs: Refs } | undefined;

  constructor(private readonly http: GitHttp) {}

  async listRefs(prefixes: readonly string[]): Promise<Refs> {
    try {
      const advertisement = this.#greeting ?? (await this.#discover());
      const listing = this.#version === 2 ? await this.#ask(listRequest(prefixes)) : advertisement;
      const digest = hash("sha1", listing);
      if (this.#last?.digest !== digest) this.#last = { digest, refs: await this.#parse(advertisement, listing) };
      return this.#last.refs;
    } catch (error) {
      throw this.explain(error);
    }
  }

  async fetch(commitId: string, known: readonly string[], write: (bytes: Buffer) => void): Promise<void> {
    try {
      if (this.#version === undefined) await this.#discover();
      const version = this.#version ?? 2;
      await receivePack(this.http.request(fetchRequest(version, commitId, known), version), write);
    } catch (error) {
      const absent = error instanceof Refusal && /not our ref|not valid/.test(error.message);
      throw absent ? commitNotFound(this.http.address.url, commitId) : this.explain(error);
    }
  }

  /** Also forgets what the server speaks, since another may have taken its place. */
  explain(error: unknown): unknown {
    this.#greeting = undefined;
    if (error instanceof Damaged) return this.http.unreachable(error.message);
    if (!(error instanceof Refusal)) return error;
    const { username, password } = this.http.address;
    const secrets = [Buffer.from(`${username}:${password}`).toString("base64"), password, username].filter(Boolean);
    const words = secrets.reduce((text, secret) => text.replaceAll(secret, "***"), error.message.trim());
    return this.http.unreachable(`it said "${printable(words, 200)}"`);
  }

  async #discover(): Promise<Buffer> {
    const advertisement = await this.#ask();
    if (advertisement.includes("object-format=sha256"))
      throw unsupportedFormat(this.http.address.url, "SHA-256 object ids");
    this.#version = /^(?:001e# service=git-upload-pack\n0000)?000[de]version 2/.test(
      advertisement.toString("latin1", 0, 64),
    )
      ? 2
      : 0;
    if (this.#version === 2) this.#greeting = advertisement;
    return advertisement;
  }

  async #ask(body?: Buffer): Promise<Buffer> {
    const chunks: Buffer[] = [];
    for await (const chunk of this.http.request(body)) chunks.push(chunk);
    const answer = Buffer.concat(chunks);
    throwIfRefusal(answer.subarray(4));
    // A listing cut between two lines would parse, and hide refs.
    if (!isComplete(answer)) throw new Damaged("the answer is cut short, or is not from a smart HTTP Git server");
    return answer;
  }

  /** isomorphic-git is handed the answers that we already hold, so that an unchanged listing is never parsed. */
  async #parse(advertisement: Buffer, listing: Buffer): Promise<Refs> {
    // It takes an old server's empty advertisement for version 2, and asks on.
    const answer = this.#version === 2 ? listing : Buffer.from("0000");
    const http: HttpClient = {
      request: ({ url, method }) =>
        Promise.resolve({
          url,
          statusCode: 200,
          statusMessage: "OK",
          headers: { "content-type": "application/x-git-upload-pack-advertisement" },
          body: once(method === "GET" ? advertisement : answer),
        }),
    };
    const refs = await listServerRefs({ http, url: this.http.address.url, peelTags: true }).catch(() => undefined);
    if (!refs?.every(({ oid, peeled }) => /^[\da-f]{40}$/.test(peeled ?? oid)))
      throw new Damaged("its list of refs is malformed");
    return new Map(refs.map(({ ref, oid, peeled }) => [ref, peeled ?? oid]));
  }
}

async function* once(bytes: Buffer): AsyncGenerator<Uint8Array> {
  yield bytes;
}
