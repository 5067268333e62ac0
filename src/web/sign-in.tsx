import { signIn } from "./api.js";
import { Problem, useAction } from "./parts.js";

export function SignIn() {
  const { run, error } = useAction();
  return (
    <main class="sign-in">
      <form
        class="card"
        onSubmit={(event) => {
          event.preventDefault();
          const token = String(new FormData(event.currentTarget).get("token")).trim();
          run(() => signIn(token));
        }}
      >
        <img src="assets/icon.svg" alt="" width="40" height="40" />
        <h1>Sign in to Troupe</h1>
        <p class="muted">
          Open the link that <code>troupe serve</code> printed, or paste the server's token.
        </p>
        <label>
          Token
          <input name="token" type="password" autocomplete="off" pattern="\s*[!-~]+\s*" required />
        </label>
        <Problem error={error} />
        <button type="submit" class="primary">
          Sign in
        </button>
      </form>
    </main>
  );
}
