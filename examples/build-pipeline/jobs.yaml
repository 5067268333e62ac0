# Checks, tests, builds and packs a small program. In any project that has troupe installed:
#
#   npx troupe run -f path/to/jobs.yaml
#
# Jobs run in this file's folder, each as soon as those in its `after` have succeeded.

defaults:
  timeout: 2m
  envFile: build.env

jobs:
  clean: rm -rf "$OUT/words" && mkdir -p "$OUT/words"

  check: for file in src/*.mjs; do node --check "$file" || exit; done

  test:
    entrypoint: [node, --test, --test-reporter=dot, test/count.spec.mjs]
    after: check
    memoryLimit: 1GB

  build:
    entrypoint: cp src/*.mjs "$OUT/words" && echo "$VERSION" > "$OUT/words/VERSION"
    after: [clean, check]

  smoke-test:
    entrypoint: test "$(echo 'to be or not to be' | node "$OUT/words/main.mjs" | head -n 1)" = "2 be"
    after: build

  pack:
    entrypoint: tar -czf "$OUT/words-$VERSION.tar.gz" -C "$OUT" words && ls "$OUT"
    after: [test, smoke-test]
