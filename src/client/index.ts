export { defaultStateDir, findServer, type LocalServer } from "./local-server.js";
