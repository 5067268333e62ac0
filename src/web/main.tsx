import { render } from "preact";
import { ApiError, signIn } from "./api.js";
import { App } from "./app.js";
import { readAddress, route, setQuery } from "./route.js";

async function followAddress(): Promise<void> {
  readAddress();
  const token = route.value.query.get("token");
  if (token === null) return;
  setQuery({ token: "" });
  // A refusal shows as the sign-in form.
  await signIn(token).catch((error) => error instanceof ApiError || reportError(error));
}

addEventListener("hashchange", followAddress);
await followAddress();
render(<App />, document.body.appendChild(document.createElement("div")));
