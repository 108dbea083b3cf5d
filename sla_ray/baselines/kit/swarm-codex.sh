#!/bin/sh
# Starts the orchestrator, and sends it on whenever it stops, as /goal does in an interactive session.
flags="--dangerously-bypass-approvals-and-sandbox --json"
codex exec $flags "$1" | tee ~/orchestrator.jsonl
session=$(jq -r 'select(.type == "thread.started") | .thread_id' ~/orchestrator.jsonl)
while :; do codex exec resume $flags "$session" "$1" || exit; done
