# One Harbor trial, as root of its container. Prints reward.json, reward.txt, failing lines and the end of the output,
# with a NUL between each two.
: "${SLA_TASK:?is set only in a verifier container}" "${SLA_FOLDER:?}"
logs=/logs/verifier output=/logs/verifier/test-stdout.txt start=${SLA_START:-$PWD}
cd / && rm -rf /tests $logs "$SLA_FOLDER" && mkdir -p /tests $logs "$SLA_FOLDER" "$start" &&
  cp -R "$SLA_TASK/tests/." /tests && cp -R "$SLA_CANDIDATE/." "$SLA_FOLDER" && chmod +x /tests/test.sh || exit

(cd "$start" && unset SLA_TASK SLA_CANDIDATE SLA_FOLDER SLA_START && /tests/test.sh) </dev/null >$output 2>&1

# Only built-ins for the reward: the verifier may have deleted any program.
for file in $logs/reward.json $logs/reward.txt; do
  [ -f $file ] && while IFS= read -r line || [ -n "$line" ]; do printf '%s\n' "$line"; done <$file
  printf '\000'
done
cd $logs && grep -raE -m 50 '^(not ok|FAIL|E  )|(error|Error|ERROR)(:|\[)|undefined reference' . |
  tr -d '\000' | cut -c 3-240 | head -n 5000
printf '\000'
tail -c 1500 $output
exit 0
