import * as z from "zod";
import { BadValue } from "./addresses.ts";
import { parseBoolean, parsePath } from "./values.ts";

export function parsedWith<T>(parse: (text: string) => T): (value: unknown, context: z.RefinementCtx) => T {
  return (value, context) => {
    try {
      return parse(String(value));
    } catch (error) {
      if (!(error instanceof BadValue)) throw error;
      context.addIssue({ code: "custom", message: error.message });
      return z.NEVER;
    }
  };
}

const singleValue = z.union([z.string(), z.number(), z.boolean()]);

/** A single value, read from its text whether or not YAML took it for a number or a boolean. */
export function scalar<T>(parse: (text: string) => T): z.ZodType<T> {
  return singleValue.transform(parsedWith((text) => parse(text.trim())));
}

/** Text for another program, in which even the outer white space may count. */
export const exactText: z.ZodType<string> = singleValue.transform(String);

/** Fields of another program's format. */
export const verbatim = z.record(z.string(), z.unknown()).default({});

/** A mapping that refuses unknown keys. Their issue's message lists the known ones, from which a suggestion is made. */
export function mapping<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  return z
    .strictObject(shape, {
      error: (issue) => (issue.code === "unrecognized_keys" ? Object.keys(shape).join(" ") : undefined),
    })
    .overwrite(withoutEmptyKeys);
}

/** A key that was left empty must not hide a setting that is inherited. */
function withoutEmptyKeys<T extends object>(value: T): T {
  return Object.fromEntries(Object.entries(value).filter(([, child]) => child !== undefined)) as T;
}

export function textMap<Value = string>(
  parseKey: (text: string) => string,
  value: z.ZodType<Value>,
): z.ZodDefault<z.ZodType<Record<string, Value>>> {
  return z.record(z.string().transform(parsedWith(parseKey)), value).default({});
}

export const path = scalar(parsePath);
export const boolean = scalar(parseBoolean);

export const secret = z.union([
  mapping({ fromEnv: z.string().min(1).describe("The environment variable that holds the secret") }),
  mapping({ fromFile: path.describe("The file that holds the secret") }),
]);
