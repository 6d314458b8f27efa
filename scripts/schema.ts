import { writeFile } from "node:fs/promises";
import { jsonSchema } from "../src/settings/schema.ts";

await writeFile("config/settings.schema.json", `${JSON.stringify(jsonSchema(), null, 2)}\n`);
