# Builds the compiler in the current folder, and tries it on each example.
[ ! -f Makefile ] || make || exit
work=$(mktemp -d)
for source in "$SLA_TOOLS"/examples/*.lua; do
  example=${source%.lua}
  if python luanatc.py "$source" -o "$work/program" &&
    timeout 5 confined "$work/program" <"$example.in" >"$work/output" &&
    diff "$example.out" "$work/output"; then
    echo "passed: $source"
  else
    echo "FAILED: $source"
    status=1
  fi
done
exit "${status:-0}"
