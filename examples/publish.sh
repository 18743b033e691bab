#!/bin/sh
# Asks for an instance, prints its events until it is ready, and then deletes it.
# It needs the NATS CLI, and the `export` line that `metalbus dev` prints.
set -eu
: "${NATS_URL:?run the export line that metalbus dev prints}"
tenant=${1:-demo}
name=example-$(date +%s)-$$

# Usage: publish WHAT DATA. With `request`, NATS acknowledges that it is stored.
publish() {
	nats request --raw --timeout 30s "metalbus.requests.$tenant.instance.$name" "{
		\"specversion\": \"1.0\", \"id\": \"$name-$1\", \"source\": \"publish.sh\",
		\"type\": \"io.metalbus.instance.$1\", \"data\": $2}" </dev/null | grep -q '"seq": *[1-9]' ||
		{ echo "the request was not stored" >&2; exit 1; }
}

# Live events are not kept for a subscriber, so subscribe first.
folder=$(mktemp -d)
mkfifo "$folder/events"
nats subscribe "metalbus.status.$tenant.instance.$name" "metalbus.status.$tenant.request.>" >"$folder/events" 2>&1 &
subscriber=$!
trap 'kill "$subscriber" 2>/dev/null; rm -r "$folder"' EXIT
trap 'exit 130' INT TERM

while read -r line; do
	case $line in
	*Subscribing*) publish requested '{"spec": {"hostType": "small", "template": "noop"}}' ;;
	'{'*"\"$name\""*)
		type=${line#*\"type\":\"}
		type=${type%%\"*}
		echo "$type"
		case $type in
		*.ready) publish deletion-requested '{}' ;;
		*.rejected | *.failed) echo "$line" >&2 && exit 1 ;;
		*.deleted) exit 0 ;;
		esac
		;;
	nats:*) echo "$line" >&2 ;;
	esac
done <"$folder/events"
echo "the subscription has ended" >&2
exit 1
