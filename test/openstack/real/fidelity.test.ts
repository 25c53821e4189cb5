import { expect, onTestFinished, test } from "vitest";
import { startFakeCloud } from "../fake/cloud.ts";
import { openProject } from "../project.ts";
import { authUrl, setQuota } from "./project.ts";
import { answersTo, tours } from "./tour/index.ts";

/** Each path in a value, with its type. What names an error or a state must also be the same. */
function shapeOf(value, path = "") {
  if (value === null || value === undefined) return [];
  if (typeof value !== "object")
    return [`${path}: ${/(NeutronError\.type|status|code)$/.test(path) ? value : typeof value}`];
  return Object.entries(value).flatMap(([key, inner]) =>
    shapeOf(inner, Array.isArray(value) ? `${path}[]` : `${path}.${key}`),
  );
}

test.each(Object.keys(tours))(
  "of %s, the fake cloud gives no status, field or type that the real one does not",
  async (name) => {
    const cloud = await startFakeCloud();
    onTestFinished(cloud.stop);
    const project = await openProject(authUrl);
    const before = await project.holdings();
    const [fake, real] = [await answersTo(tours[name], cloud), await answersTo(tours[name], { authUrl, setQuota })];
    const invented = Object.keys(fake).flatMap((what) => {
      const known = shapeOf(real[what]);
      return shapeOf(fake[what]).flatMap((entry) => (known.includes(entry) ? [] : `${what}: ${entry}`));
    });
    expect(invented).toEqual([]);
    expect(Object.keys(fake).length).toBeGreaterThan(15);
    expect(await project.holdings()).toEqual(before);
  },
);
