import * as z from "zod";
import { ALL_PHASES, WHOLE_SYNC, type HookState, type HookStates } from "../model/hooks.ts";

const MOST_FAILURE_CHARS = 2000;

const phase = z.enum(ALL_PHASES);

export const hookStateSchema = z.object({
  output: z.string(),
  preOutput: z.string(),
  id: z.string(),
  installing: z.array(z.object({ phase, chart: z.string().optional() })),
  finished: z.array(phase),
  done: z.array(z.string()),
  failure: z.object({ message: z.string(), isFinal: z.boolean(), hook: z.string().optional() }).optional(),
  resync: z.string().optional(),
});

/** The state of the whole sync, if that is the only one, or else each with its key. */
export const storedHooksSchema = z.union([hookStateSchema, z.array(z.tuple([z.string(), hookStateSchema]))]);

type Stored = z.output<typeof storedHooksSchema>;

export function encodeHooks(states: HookStates): Stored {
  const whole = states.size === 1 ? states.get(WHOLE_SYNC) : undefined;
  return storedHooksSchema.parse(
    whole ? withShortFailure(whole) : Array.from(states, ([key, state]) => [key, withShortFailure(state)]),
  );
}

export function decodeHooks(stored: Stored): HookStates {
  return new Map(Array.isArray(stored) ? stored : [[WHOLE_SYNC, stored]]);
}

function withShortFailure({ failure, ...state }: HookState): HookState {
  return { ...state, failure: failure && { ...failure, message: failure.message.slice(0, MOST_FAILURE_CHARS) } };
}
