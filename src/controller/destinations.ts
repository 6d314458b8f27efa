import { ClusterTurns } from "../clusters/turns.ts";
import { remoteOf } from "../model/cluster.ts";
import { Destination, type Home } from "./destination.ts";

/** A destination that stays open until it is released. */
export interface HeldDestination {
  readonly destination: Destination;
  readonly release: () => void;
}

interface Open {
  readonly destination: Destination;
  holders: number;
  closing?: NodeJS.Timeout;
}

/** A sync whose settings change is stopped and started anew, which need not cost its cluster a discovery. */
const LINGER_MS = 10_000;

/** The clusters that this process is connected to: its own, and each other one for as long as something uses it. */
export class Destinations {
  readonly own: Destination;
  readonly #home: Home;
  readonly #setIdsIn: (cluster: string | undefined) => readonly string[];
  readonly #byName = new Map<string, Open>();
  readonly #all = new Set<Open>();
  readonly #onSpent = new Set<() => void>();

  /** `setIdsIn` gives the sets whose members are indexed from the start. */
  constructor(home: Omit<Home, "turns">, setIdsIn: (cluster: string | undefined) => readonly string[]) {
    this.#home = { ...home, turns: new ClusterTurns() };
    this.#setIdsIn = setIdsIn;
    this.own = new Destination(this.#home, undefined, setIdsIn(undefined));
  }

  /** Opens none. */
  peek(sync: { readonly cluster?: string | undefined }): Destination | undefined {
    const name = remoteOf(sync);
    return name === undefined ? this.own : this.#byName.get(name)?.destination;
  }

  /** Unless someone holds it, it is closed soon in a process that watches, and otherwise with all others. */
  of(sync: { readonly cluster?: string | undefined }): Destination {
    const { destination, release } = this.hold(sync);
    release();
    return destination;
  }

  hold(sync: { readonly cluster?: string | undefined }): HeldDestination {
    const name = remoteOf(sync);
    if (name === undefined) return { destination: this.own, release: () => undefined };
    const known = this.#byName.get(name);
    const open = known && !known.destination.isSpent ? known : this.#open(name);
    open.holders++;
    clearTimeout(open.closing);
    const release = (): void => {
      if (--open.holders > 0 || !this.#home.watch) return;
      open.closing = setTimeout(() => this.#close(name, open), LINGER_MS).unref();
    };
    return { destination: open.destination, release };
  }

  async using<T>(sync: { readonly cluster?: string | undefined }, work: (it: Destination) => Promise<T>): Promise<T> {
    const { destination, release } = this.hold(sync);
    return work(destination).finally(release);
  }

  /** Hears when all that uses some destination has to start anew. */
  onSpent(listener: () => void): void {
    this.#onSpent.add(listener);
  }

  close(): void {
    this.own.close();
    for (const { destination, closing } of this.#all) {
      clearTimeout(closing);
      destination.close();
    }
  }

  #open(name: string): Open {
    const destination = new Destination(this.#home, name, this.#setIdsIn(name));
    destination.listen(() => destination.isSpent && this.#onSpent.forEach((it) => it()));
    const open = { destination, holders: 0 };
    this.#byName.set(name, open);
    this.#all.add(open);
    return open;
  }

  #close(name: string, open: Open): void {
    open.destination.close();
    this.#all.delete(open);
    if (this.#byName.get(name) === open) this.#byName.delete(name);
  }
}
