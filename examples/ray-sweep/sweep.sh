#!/bin/sh
# A parameter sweep through Ray's own CLI. Start `troupe serve`, paste the exports that it prints, and run this.
set -eu
cd "$(dirname "$0")"
# With no address, Ray's CLI would look for a cluster of its own.
: "${RAY_ADDRESS:?is not set. Start troupe serve, and paste the exports that it prints}"
rates="0.001 0.01 0.3 0.9"
sweep="sweep-$(date +%s)"

# Each trial asks for a CPU, so as many run at once as the machine has, and the rest queue.
for rate in $rates; do
  ray job submit --no-wait --submission-id "$sweep-$rate" --working-dir . --entrypoint-num-cpus 1 \
    -- python3 train.py "$rate" >/dev/null
done

for rate in $rates; do
  ray job logs --follow "$sweep-$rate" | grep '^loss='
done | sort -t= -k2 -g | sed '1s/$/  <- best/'
