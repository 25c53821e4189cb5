export async function seconds(work) {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

export const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
