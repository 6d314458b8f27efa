/** Fires on SIGTERM or SIGINT, so that programs end and temporary folders go. A second one ends the process. */
export function stopSignal(): AbortSignal {
  const stop = new AbortController();
  for (const name of ["SIGTERM", "SIGINT"]) process.once(name, () => stop.abort(new Error(`stopped by ${name}`)));
  return stop.signal;
}
