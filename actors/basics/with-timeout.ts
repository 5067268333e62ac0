/** The promise's result, or that of `onTimeout` if it takes too long. The timer keeps the program alive meanwhile. */
export async function withTimeout<Value>(promise: Promise<Value>, ms: number, onTimeout: () => Value): Promise<Value> {
  let timer: NodeJS.Timeout | undefined;
  const expiry = new Promise((resolve) => {
    timer = setTimeout(resolve, ms);
  });
  try {
    return await Promise.race([promise, expiry.then(onTimeout)]);
  } finally {
    clearTimeout(timer);
  }
}
