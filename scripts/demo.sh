#!/bin/sh
# Asks a model about the damaged order: the one named, else Kai, else a stock model where the hub refuses Kai.
set -eu

decisor=${DECISOR_BUILD:-build}/decisor
request=examples/damaged-order.json
stand_in=HuggingFaceTB/SmolLM2-1.7B-Instruct
model=${1:-}

if [ -z "$model" ]; then
    model=kai
    # `tokens` fetches only the small files, which is enough to learn whether the hub serves the model.
    if ! message=$("$decisor" tokens -m kai --request $request 2>&1 >/dev/null); then
        echo "$message" >&2
        case $message in
        *"HTTP 401"* | *"HTTP 403"* | *"HTTP 404"*) ;;
        *) exit 1 ;;
        esac
        echo "The hub refuses Kai, so the demo uses $stand_in (3.4 GB), a stock model that is uncalibrated." >&2
        model=$stand_in
    fi
fi

echo "\$ $decisor ask -m $model --request $request" >&2
"$decisor" ask -m "$model" --request $request
