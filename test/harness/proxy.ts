import { readFileSync } from "node:fs";
import { type IncomingMessage, type OutgoingHttpHeaders, type ServerResponse, STATUS_CODES } from "node:http";
import { Agent, createServer, request as httpsRequest } from "node:https";
import { buffer } from "node:stream/consumers";
import { once } from "es-toolkit";
import type { Access } from "./access.ts";
import { closeServer, listenOnLoopback } from "./loopback.ts";

export interface SeenRequest {
  method: string;
  /** Path and query. */
  url: string;
  path: string;
  query: URLSearchParams;
  headers: IncomingMessage["headers"];
  body: string;
  isWatch: boolean;
  /** Neither a read nor a dry run. */
  isWrite: boolean;
}

export interface ProxiedRequest extends SeenRequest {
  /** Sends it on now, and gives the server's status. The client hears nothing until the rule returns. */
  forward: () => Promise<number>;
  /** Answers in the server's place. A text becomes the message of a Status. */
  respond: (status: number, body?: string | object, headers?: OutgoingHttpHeaders) => void;
  /** Resets the connection. */
  drop(this: void): void;
  /** The server acts on it, but the connection is reset before the answer. */
  loseAnswer: () => Promise<void>;
  /** Never answers. */
  hang(this: void): Promise<never>;
}

/** A request that the rule neither answers nor drops is passed on once the rule returns, so waiting delays it. */
export type Rule = (request: ProxiedRequest) => unknown;

function describe({ method, url, headers }: IncomingMessage, body: Buffer): SeenRequest {
  const { pathname: path, searchParams: query } = new URL(url!, "https://127.0.0.1");
  const isWatch = ["1", "true"].includes(query.get("watch") ?? "");
  const isWrite = method !== "GET" && !query.has("dryRun");
  return { method: method!, url: url!, path, query, headers, body: body.toString(), isWatch, isWrite };
}

function respond(response: ServerResponse, code: number, body?: string | object, headers?: OutgoingHttpHeaders) {
  const reason = STATUS_CODES[code]?.replaceAll(" ", "");
  const status = { apiVersion: "v1", kind: "Status", status: "Failure", code, reason, message: body ?? reason };
  response.writeHead(code, { "content-type": "application/json", ...headers });
  response.end(JSON.stringify(typeof body === "object" ? body : status));
}

export async function startProxy(access: Access, user = "setpoint") {
  const agent = new Agent({ keepAlive: true, ca: access.ca });
  const requests: SeenRequest[] = [];
  const watches = new Map<ServerResponse, IncomingMessage>();
  const ruleErrors: unknown[] = [];
  let rule: Rule | undefined;

  const sendOn = ({ method, url, headers }: SeenRequest, body: Buffer) =>
    new Promise<IncomingMessage>((resolve, reject) => {
      httpsRequest(access.url + url, { method, headers, agent }, resolve)
        .on("error", reject)
        .end(body);
    });

  function relay(answer: IncomingMessage, response: ServerResponse, isWatch: boolean) {
    if (response.destroyed) return void answer.destroy();
    response.writeHead(answer.statusCode!, answer.headers).flushHeaders();
    answer.on("error", () => response.destroy()).pipe(response);
    if (isWatch) watches.set(response, answer);
    response.once("close", () => {
      watches.delete(response);
      if (!answer.complete) answer.destroy();
    });
  }

  async function serve(incoming: IncomingMessage, response: ServerResponse) {
    const body = await buffer(incoming);
    const seen = describe(incoming, body);
    requests.push(seen);
    let answer: Promise<IncomingMessage> | undefined;
    const send = once(() => (answer = sendOn(seen, body)));
    const forward = () =>
      send().then(
        ({ statusCode }) => statusCode!,
        () => 502,
      );
    const drop = () => void response.destroy();
    try {
      await rule?.({
        ...seen,
        forward,
        drop,
        respond: (...args) => respond(response, ...args),
        loseAnswer: () => forward().then(drop),
        hang: () => new Promise(() => {}),
      });
    } catch (error) {
      ruleErrors.push(error);
    }
    if (response.destroyed || response.writableEnded) (await answer)?.destroy();
    else relay(await send(), response, seen.isWatch);
  }

  const tls = { cert: readFileSync(access.serving.certFile), key: readFileSync(access.serving.keyFile) };
  const server = createServer({ ...tls, keepAliveTimeout: 120_000 }, (incoming, response) => {
    serve(incoming, response).catch(() => response.destroy());
  });
  const url = `https://127.0.0.1:${await listenOnLoopback(server)}`;

  return {
    url,
    kubeconfig: access.kubeconfig(user, { server: url }),
    requests,
    /** Replaces the rule. Without an argument, everything passes again. */
    intercept(next?: Rule) {
      rule = next;
    },
    openWatches: () => watches.size,
    watchedPaths: () => [...watches.keys()].map(({ req }) => req.url!.replace(/\?.*/, "")),
    cutWatches: () => watches.forEach((_, response) => response.destroy()),
    /** The watches that are open now stay open, but deliver nothing more. */
    silenceWatches: () => watches.forEach((answer) => answer.unpipe().resume()),
    /** Sends a last ERROR event with code 410, as the server does when a watch has fallen too far behind. */
    expireWatches() {
      const object = { apiVersion: "v1", kind: "Status", status: "Failure", reason: "Expired", code: 410 };
      for (const [response, answer] of watches) {
        answer.unpipe();
        response.end(`${JSON.stringify({ type: "ERROR", object })}\n`);
      }
    },
    /** Throws what a rule has thrown, so that a failed assertion in one fails its test. */
    async stop() {
      await closeServer(server);
      agent.destroy();
      if (ruleErrors.length > 0) throw ruleErrors[0];
    },
  };
}

export type ApiProxy = Awaited<ReturnType<typeof startProxy>>;
