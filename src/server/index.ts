export { DEFAULT_PORT, type ServeOptions } from "./options.js";
export { type Server, serve } from "./serve.js";
