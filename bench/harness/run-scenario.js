// A scenario's default export is an async generator of comparisons.
const [scenario, options] = JSON.parse(process.argv[2]);
const { default: run } = await import(`../scenarios/${scenario}.js`);
for await (const comparison of run(options)) await new Promise((resolve) => process.send(comparison, resolve));
process.disconnect();
