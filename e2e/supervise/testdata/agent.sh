# An agent that a test scripts. It runs $STAGE/on-start when it starts, $STAGE/on-TEXT
# for a message, and $STAGE/on-TYPE for any other command.
say() { printf '{"type":"assistant.delta","text":"%s"}\n' "$1"; }
complete() { echo '{"type":"turn.completed"}'; }
checkpoint() { printf '{"type":"process.checkpoint","checkpoint":"%s","session":"%s"}\n' "$1" "$LASTWORD_SESSION"; }
provider() { printf '{"type":"process.provider"%s}\n' "${1:+,\"pid\":$1}"; }
mark() { : >"$STAGE/$1"; }
await() { until [ -e "$STAGE/$1" ]; do sleep 0.02; done; }
count() {
  i=$1
  while [ "$i" -le "$2" ]; do
    say "$i "
    i=$((i + 1))
  done
}
play() { if [ -e "$STAGE/on-$1" ]; then . "$STAGE/on-$1"; fi; }

echo "$$ ${LASTWORD_CLAIM:-fresh} ${LASTWORD_CHECKPOINT:-none} ${LASTWORD_CREDENTIAL:-none} ${LASTWORD_API_KEY:-none}" >>"$STAGE/starts"
play start
while IFS= read -r line; do
  printf '%s\n' "$line" >>"$STAGE/input"
  cue=${line#*\"type\":\"}
  case $cue in user.message\"*) cue=${line#*\"text\":\"} ;; esac
  play "${cue%%\"*}"
done
