import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

/**
 * A TCP proxy on loopback that forgets connections as a firewall does: both ends stay open, and nothing more gets
 * through. Its own TCP stack goes on answering keep-alives.
 */
export async function startMiddlebox(target: string, { idleMs = Infinity } = {}) {
  const { protocol, port } = new URL(target);
  const sockets = new Set<Socket>();
  const forgetters = new Set<() => void>();
  let isSilent = false;
  let droppedChunks = 0;
  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ host: "127.0.0.1", port: Number(port), noDelay: true });
    let usedMs = performance.now();
    let isForgotten = isSilent;
    const passes = () => !(isForgotten ||= performance.now() - usedMs > idleMs);
    forgetters.add(() => (isForgotten = true));
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from);
      from.on("error", () => {});
      from.on("close", () => passes() && to.end());
      from.on("data", (chunk) => {
        if (!passes()) {
          droppedChunks++;
          return;
        }
        usedMs = performance.now();
        to.write(chunk);
      });
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `${protocol}//127.0.0.1:${(server.address() as AddressInfo).port}`,
    droppedChunks: () => droppedChunks,
    /** Forgets every connection, and each new one until `restore`. */
    silence(this: void) {
      isSilent = true;
      for (const forget of forgetters) forget();
    },
    restore: () => void (isSilent = false),
    stop(this: void) {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
