// The part of a kubelet's API that `pods/log` is passed on to.

import type { IncomingMessage, ServerResponse } from "node:http";
import { takeRightWhile } from "es-toolkit";
import type { Container } from "./container.ts";

const WHY_WAITING: Record<string, string> = {
  ErrImagePull: "image can't be pulled",
  ImagePullBackOff: "trying and failing to pull image",
};

function refusalOf(container: Container, pod: string, isPrevious: boolean) {
  const { name, waiting } = container;
  if (container.runOf(isPrevious)) return undefined;
  if (isPrevious) return `previous terminated container "${name}" in pod "${pod}" not found`;
  return `container "${name}" in pod "${pod}" is waiting to start: ${WHY_WAITING[waiting!.reason] ?? waiting!.reason}`;
}

export function serveLog(
  request: IncomingMessage,
  response: ServerResponse,
  find: (namespace: string, pod: string, container: string) => Container | undefined,
) {
  const { pathname, searchParams: query } = new URL(request.url!, "https://node");
  const [, route, namespace, pod, name] = pathname.split("/");
  const container = route === "containerLogs" ? find(namespace, pod, name) : undefined;
  if (!container) return void response.writeHead(404).end(`pod "${pod}" does not exist\n`);
  const isOn = (key: string) => query.get(key) === "true";
  const refusal = refusalOf(container, pod, isOn("previous"));
  if (refusal) return void response.writeHead(400).end(refusal);

  const run = container.runOf(isOn("previous"))!;
  const sinceMs = query.has("sinceSeconds")
    ? Date.now() - Number(query.get("sinceSeconds")) * 1000
    : Date.parse(query.get("sinceTime") ?? "1970-01-01");
  const bytesOf = ({ time, text }: (typeof run.lines)[number]) =>
    Buffer.concat([Buffer.from(isOn("timestamps") ? `${time} ` : ""), text, Buffer.from("\n")]);
  let roomBytes = Number(query.get("limitBytes") ?? Infinity);
  const send = (bytes: Buffer) => {
    if (response.writableEnded) return;
    response.write(bytes.subarray(0, roomBytes));
    roomBytes -= bytes.length;
    if (roomBytes <= 0) response.end();
  };
  // A kubelet counts the pieces of 16 KiB in which containerd stores a line.
  let pieces = Number(query.get("tailLines") ?? Infinity);
  const tail = takeRightWhile(run.lines, ({ text }) => (pieces -= Math.ceil(text.length / 16_384) || 1) >= 0);
  response.writeHead(200, { "content-type": "text/plain" }).flushHeaders();
  send(Buffer.concat(tail.filter(({ time }) => Date.parse(time) >= sinceMs).map(bytesOf)));
  if (!isOn("follow") || run.end) return void response.end();

  const follow = (line: (typeof run.lines)[number]) => send(bytesOf(line));
  const end = () => response.end();
  container.on("line", follow).on("end", end);
  response.on("close", () => container.off("line", follow).off("end", end));
}
