import { CircleX, RefreshCw } from "lucide";
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { SyncDetail } from "../../protocol.ts";
import { isLive, server, useServerCall } from "../live.ts";
import { Icon, Loading, Notice } from "../parts/indicators.tsx";
import { Ago } from "../parts/text.tsx";
import { SyncCommit } from "../parts/words.tsx";
import { ChangeList } from "./changes.tsx";

const LOOK_MS = 5000;

export function Pending({ row, report, delay: halt }: SyncDetail): VNode {
  const delay = halt ?? (row.phase === "Waiting" ? "once its wait is over" : undefined);
  const [round, setRound] = useState(0);
  const { attemptedRevision, settingsHash, heldId, counts, suspension, waiting, plan } = report;
  // While it is suspended or waits, a push shows only in these.
  const heldBack = [suspension?.tip, report.activity === "waiting" && waiting?.message, plan?.id];
  const inputs = [round, row.revision, row.pin, attemptedRevision, settingsHash, heldId, counts.drifted, ...heldBack];
  const { value, error, isLoading } = useServerCall(() => server.pending(row.id), inputs);
  const commit = value?.commit;
  usePushes(row.id, commit?.id, !isLoading && row.pin === undefined, () => setRound((last) => last + 1));
  return (
    <>
      <div class="toolbar wrap">
        <p class="grow">
          What {delay ? `it would do ${delay}` : "the next pass would do"}
          {commit && (
            <>
              {delay && ","} at <SyncCommit id={commit.id} /> <span class="muted">{commit.subject}</span>
            </>
          )}
        </p>
        {value && (
          <span class="muted">
            Compared <Ago time={value.comparedAt} />
          </span>
        )}
        <button type="button" aria-disabled={isLoading} onClick={() => isLoading || setRound(round + 1)}>
          <Icon shape={RefreshCw} />
          {isLoading ? "Comparing" : "Compare again"}
        </button>
      </div>
      {value && <ChangeList {...value} />}
      {error && (
        <Notice tone="bad" icon={CircleX} title="It cannot be compared">
          {error}
        </Notice>
      )}
      {!value && !error && <Loading>Comparing Git with the cluster</Loading>}
    </>
  );
}

/** Calls back once for each move of the sync's ref away from the commit that is `shown`. */
function usePushes(sync: string, shown: string | undefined, isWanted: boolean, onPush: () => void): void {
  const lastTip = useRef<string | undefined>(undefined);
  useEffect(() => {
    let timer: number | undefined;
    let isOver = !isWanted;
    const look = async (): Promise<void> => {
      const tip = isLive.value && !document.hidden ? await server.tip(sync).catch(() => undefined) : undefined;
      if (isOver) return;
      if (tip !== undefined && tip !== (shown ?? lastTip.current)) onPush();
      lastTip.current = tip ?? lastTip.current;
      timer = window.setTimeout(() => void look(), LOOK_MS);
    };
    if (isWanted) timer = window.setTimeout(() => void look(), LOOK_MS);
    return () => {
      isOver = true;
      clearTimeout(timer);
    };
  }, [sync, shown, isWanted]);
}
