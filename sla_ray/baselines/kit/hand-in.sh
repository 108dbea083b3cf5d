# sla-submit [FOLDER [SUMMARY]]: has a copy of the folder scored, and prints {"status", "score", "feedback"}.
copy=$SLA_OUTBOX/$asker
trap 'rm -rf "$copy"' EXIT
[ -d "${1:-.}" ] || { echo "sla-submit: $1 is not a folder" >&2; exit 2; }
mkdir -p "$copy/files" && printf %s "$2" > "$copy/summary" || exit
tar -C "${1:-.}" --exclude=.git --exclude=.venv --exclude=.worktrees -cf - . | tar -C "$copy/files" -xf - || exit
