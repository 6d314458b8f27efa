import { textAt } from "../model/json.ts";
import type { Judge } from "./assess.ts";
import { HEALTHY, progressing } from "./assessment.ts";
import { conditionOf, explained, isOutdated } from "./status.ts";

/** Takes an object for Healthy once that condition says `wanted` of its present generation. */
export function judgeByCondition(type: string, wanted: string): Judge {
  return (object) => {
    const found = conditionOf(object, type);
    const status = textAt(found, "status") ?? "not set";
    if (status !== wanted) return progressing(explained(`its condition ${type} is ${status}`, found));
    return isOutdated(object, found) ? progressing(`its condition ${type} is out of date`) : HEALTHY;
  };
}
