/** Where a server and its clients look for their token, in this order. */
export const TOKEN_VARIABLES = ["TROUPE_TOKEN", "RAY_AUTH_TOKEN"] as const;

// A shorter secret may be part of an unrelated value by chance.
const SHORTEST_UNMISTAKABLE = 12;

const secrets = new Set<string>();

/** Keeps from jobs every variable of the host that holds this secret, whatever its name. */
export function withholdFromJobs(secret: string): void {
  secrets.add(secret);
}

/** What jobs, and the processes that start them, inherit: the host's environment less any server's token. */
export function hostEnvironment(): Record<string, string> {
  // Spreading it would look each name up twice.
  const [env, { env: live }] = [{} as Record<string, string>, process];
  for (const name of Object.getOwnPropertyNames(live)) env[name] = live[name] as string;
  // By name as well, since queued jobs may start before the server that will read these does.
  for (const name of TOKEN_VARIABLES) if (name in env) delete env[name];
  // A host that is itself a job has its launcher's preload, which a cluster's nodes would not find.
  if (env.NODE_OPTIONS)
    env.NODE_OPTIONS = env.NODE_OPTIONS.replace(/--require "[^"]*\/blocking-output-\w+\.cjs" ?/, "");
  for (const secret of secrets) {
    for (const [name, value] of Object.entries(env)) {
      if (secret.length < SHORTEST_UNMISTAKABLE ? value === secret : value.includes(secret)) delete env[name];
    }
  }
  return env;
}
