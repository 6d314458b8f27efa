import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer, STATUS_CODES, type IncomingMessage, type ServerResponse } from "node:http";
import { WebSocketServer, type WebSocket } from "ws";
import { isSameSecret } from "../model/digest.ts";
import { codeOf, UsageError } from "../model/errors.ts";
import { SOCKET_PATH, TOKEN } from "./protocol.ts";

const HOST = "127.0.0.1";
const LONGEST_MESSAGE_BYTES = 16_384;
/** An address may name every sync in a box of the graph. */
const LONGEST_ADDRESS_BYTES = 512 * 1024;
const FILES = {
  "index.html": "text/html; charset=utf-8",
  "page.js": "text/javascript",
  "page.css": "text/css",
  "icon.svg": "image/svg+xml",
  "inter-latin-wght-normal.woff2": "font/woff2",
};

const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/;

const SAFE_HEADERS = {
  "Content-Security-Policy": [
    "default-src 'none'",
    ...["script", "style", "img", "font", "connect"].map((kind) => `${kind}-src 'self'`),
    ...["base-uri", "form-action", "frame-ancestors", "trusted-types"].map((rule) => `${rule} 'none'`),
    "require-trusted-types-for 'script'",
  ].join("; "),
  "Referrer-Policy": "no-referrer",
  "X-Content-Type-Options": "nosniff",
  "Cross-Origin-Opener-Policy": "same-origin",
  "Cross-Origin-Resource-Policy": "same-origin",
  "Cache-Control": "no-store",
} as const;

type Assets = ReadonlyMap<string, { readonly type: string; readonly body: Buffer }>;

type PageServer = { readonly url: string; close(): void };

/** Serves the page's files, which hold no data, and hands on each socket that has shown the token. */
export async function servePage(port: number, welcome: (socket: WebSocket) => void): Promise<PageServer> {
  const token = randomBytes(24).toString("base64url");
  const assets = await readAssets();
  const server = createServer({ maxHeaderSize: LONGEST_ADDRESS_BYTES }, (request, response) =>
    answer(request, response, assets, token),
  );
  const sockets = new WebSocketServer({ noServer: true, maxPayload: LONGEST_MESSAGE_BYTES });
  server.on("upgrade", (request, socket, head) => {
    const refusal = socketRefusal(request, token);
    if (!refusal) return sockets.handleUpgrade(request, socket, head, welcome);
    socket.on("error", () => socket.destroy());
    socket.end(`HTTP/1.1 ${refusal} ${STATUS_CODES[refusal]}\r\nConnection: close\r\n\r\n`);
  });
  await once(server.listen(port, HOST), "listening").catch((error: unknown) => {
    throw new UsageError(
      `Cannot listen on ${HOST}:${port} (${codeOf(error)}). Choose another --port, or leave it out.`,
    );
  });
  const address = server.address();
  return {
    url: `http://${HOST}:${typeof address === "object" ? address?.port : port}/?${TOKEN}=${token}`,
    close: () => {
      for (const socket of sockets.clients) socket.terminate();
      server.close().closeAllConnections();
    },
  };
}

async function readAssets(): Promise<Assets> {
  const entries = Object.entries(FILES).map(async ([name, type]) => {
    // The build puts the page in a folder beside this chunk.
    const body = await readFile(new URL(`page/${name}`, import.meta.url));
    return [name === "index.html" ? "/" : `/${name}`, { type, body }] as const;
  });
  return new Map(await Promise.all(entries));
}

function answer(request: IncomingMessage, response: ServerResponse, assets: Assets, token: string): void {
  const send = (code: number, type = "text/plain", body: string | Buffer = `${STATUS_CODES[code]}\n`): void =>
    void response.writeHead(code, { ...SAFE_HEADERS, "Content-Type": type }).end(body);
  const { path, offered } = targetOf(request);
  const asset = assets.get(path);
  if (!isOwnPage(request)) return send(403);
  if (!asset) return send(404);
  if (request.method !== "GET" && request.method !== "HEAD") return send(405);
  // A reload has no token in its address. It gets the same empty shell, which then offers the token that it stored.
  return send(path === "/" && !isSameSecret(offered, token) ? 401 : 200, asset.type, asset.body);
}

function socketRefusal(request: IncomingMessage, token: string): number | undefined {
  const { path, offered } = targetOf(request);
  if (!isOwnPage(request)) return 403;
  if (!isSameSecret(offered, token)) return 401;
  return path === SOCKET_PATH ? undefined : 404;
}

function targetOf({ url = "" }: IncomingMessage): { path: string; offered: string } {
  const [path = "", query] = url.split("?");
  return { path, offered: new URLSearchParams(query).get(TOKEN) ?? "" };
}

/** A site can point its own name at 127.0.0.1, but cannot forge Host or Origin. Any port will do, for `ssh -L`. */
function isOwnPage({ headers: { host = "", origin } }: IncomingMessage): boolean {
  return LOOPBACK_HOST.test(host) && (origin === undefined || origin === `http://${host}`);
}
