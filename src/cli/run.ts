import { destination, pino, stdTimeFunctions, type Logger } from "pino";
import { runAgent } from "../agent/agent.ts";
import { VERSION } from "../model/names.ts";
import { count } from "../model/text.ts";
import { settingsOf, type Flags } from "./flags.ts";
import { withOutside } from "./outside.ts";

export async function run(flags: Flags): Promise<void> {
  const settings = await settingsOf(flags);
  const log = await logger();
  await withOutside(settings, flags, async (outside, signal) => {
    const where = `${outside.cluster.description}, status in the namespace ${settings.namespace}`;
    log.info("Setpoint %s, with %s. Cluster: %s", VERSION, count(settings.syncs.length, "sync"), where);
    await runAgent(outside, log, signal);
    log.info("Stopped.");
  });
}

async function logger(): Promise<Logger> {
  const options = { base: null, timestamp: stdTimeFunctions.isoTime };
  if (!process.stderr.isTTY) return pino(options, destination({ fd: 2, sync: true }));
  const { build } = (await import("pino-pretty")).default;
  const messageFormat = "{if sync}{sync}: {end}{msg}";
  return pino(
    options,
    build({ destination: 2, sync: true, hideObject: true, messageFormat, translateTime: "SYS:HH:MM:ss" }),
  );
}
