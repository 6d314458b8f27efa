export { pacer, type Pause } from "../timing/pause.ts";
