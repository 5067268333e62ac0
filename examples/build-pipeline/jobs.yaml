# Checks, tests, bundles and packs a small program. From the root of the repository:
#
#   npx troupe run -f examples/build-pipeline/jobs.yaml
#
# Jobs run in this file's folder, each as soon as those in its `after` have succeeded.

defaults:
  timeout: 2m
  envFile: build.env

jobs:
  clean: rm -rf "$OUT" && mkdir -p "$OUT"

  check: for file in src/*.js; do node --check "$file" || exit; done

  test:
    entrypoint: [node, --test, --test-reporter=dot, test/count.spec.js]
    after: check

  bundle:
    entrypoint: >
      npx --no-install esbuild src/main.js --bundle --minify --platform=node --log-level=warning
      --define:VERSION="'$VERSION'" --outfile="$OUT/words.cjs"
    after: [clean, check]
    memoryLimit: 1GB

  smoke-test:
    entrypoint: test "$(echo 'to be or not to be' | node "$OUT/words.cjs" | head -n 1)" = "2 be"
    after: bundle

  pack:
    entrypoint: tar -czf "$OUT/words-$VERSION.tar.gz" -C "$OUT" words.cjs && ls "$OUT"
    after: [test, smoke-test]
