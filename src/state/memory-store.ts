import { reduce, type WholeState } from "./reducer.ts";
import type { StateStore } from "./store.ts";

/** For work whose state is not to be saved. */
export function memoryStore(state: WholeState): StateStore {
  const store: StateStore & { state: WholeState } = {
    state,
    isScopeSaved: true,
    dispatch: (event) => void (store.state = reduce(store.state, event, new Date().toISOString())),
    checkpoint: () => Promise.resolve(),
  };
  return store;
}
