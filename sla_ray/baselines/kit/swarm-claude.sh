#!/bin/sh
# Starts the orchestrator, and sends it on whenever it stops, as /goal does in an interactive session.
flags="--permission-mode bypassPermissions --output-format stream-json --verbose"
session=$(cat /proc/sys/kernel/random/uuid)
claude $flags --session-id "$session" -p "$1" || exit
while :; do claude $flags --resume "$session" -p "$1" || exit; done
