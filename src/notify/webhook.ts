import { readValue } from "../inputs/value.ts";
import { inputError } from "../model/inputs.ts";
import { standardSignature } from "../net/webhook-signature.ts";
import type { TargetSettings } from "../settings/on-call.ts";
import type { PendingNotice } from "./backlog.ts";
import type { Channel, ChannelOptions, Delivery } from "./channel.ts";

const MOST_NAMES = 100;

/** One request for each event, as Standard Webhooks specifies. Its id stays the same through retries and restarts. */
export function webhook(
  settings: NonNullable<TargetSettings["webhook"]>,
  { cluster, inputs }: ChannelOptions,
): Channel<PendingNotice> {
  return {
    takes: (item) => "kind" in item,
    mostAtOnce: 1,
    pauseMs: (sent) => (sent === 0 ? 0 : 50),
    buildRequest: async ([item]) => {
      const secret = await readValue(inputs, settings.secret);
      if (secret === "") throw inputError(settings.secret, "there is nothing to sign with. Put a secret in it.");
      const { about = "sync", kind, time } = item;
      const body = JSON.stringify({ type: `${about}.${kind}`, timestamp: time, data: dataOf(item, cluster) });
      // An outage and its end have one id in the backlog.
      const [id, timestamp] = [`msg_${item.id}${item.about ? `_${kind}` : ""}`, String(Math.floor(Date.now() / 1000))];
      const signature = standardSignature(secret, id, timestamp, Buffer.from(body));
      return {
        url: settings.urlFrom ? await readValue(inputs, settings.urlFrom) : (settings.url ?? ""),
        headers: { "webhook-id": id, "webhook-timestamp": timestamp, "webhook-signature": signature },
        body,
      };
    },
  };
}

function dataOf({ cluster, about, sync, syncs = [], facts, report }: Delivery<PendingNotice>, own: string): object {
  const where = cluster === undefined ? { cluster: own } : { cluster, agentCluster: own };
  if (!about) return { ...where, sync, ...facts, source: report.source, labels: report.labels };
  const { reason, message } = facts;
  return { ...where, reason, message, syncCount: syncs.length, syncs: syncs.slice(0, MOST_NAMES) };
}
