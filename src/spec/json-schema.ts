import * as z from "zod";
import { fileSchema } from "./schema.ts";

/** The JSON Schema of a cluster file, for editors. */
export function clusterSchema(): Record<string, unknown> {
  return { title: "keeladm cluster file", ...z.toJSONSchema(fileSchema, { io: "input", target: "draft-7" }) };
}
