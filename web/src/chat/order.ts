/**
 * Returns a function that runs each change after the earlier ones, whether or not those fail. `hold` keeps the
 * chat connected from the call until the change has ended.
 */
export function oneAtATime(
  hold: () => () => void,
): <Result>(change: () => Promise<Result>) => Promise<Result> {
  let last: Promise<unknown> = Promise.resolve();
  return (change) => {
    const release = hold();
    const result = last.then(change).finally(release);
    last = result.catch(() => {});
    return result;
  };
}
