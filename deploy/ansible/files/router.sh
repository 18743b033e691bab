#!/bin/sh
# Keeps networks on a Linux router: a namespace for each, with a port and a DHCP
# server for each subnet. It is safe to run twice. BRIDGE has the trunk, and
# STATE is a folder. OVSDB may be empty. Each run first rebuilds what a reboot took.
set -eu

mkdir -p "$STATE/networks" "$STATE/subnets" "$STATE/nat" "$STATE/hosts" "$STATE/groups"
cd "$STATE"
exec 9>lock
flock 9

vsctl() { ovs-vsctl --timeout=60 ${OVSDB:+"--db=$OVSDB"} "$@"; }
die() { echo "$*" >&2; exit 1; }
exists() { [ -e "/run/netns/mb-$1" ]; }
inside() { namespace=mb-$1; shift; ip netns exec "$namespace" "$@"; }
transit() { echo "mbx$(echo "$1" | tr -d - | cut -c1-12)"; }

# table NETWORK NAME RULES replaces a table in one step. Without rules it is removed.
table() {
	exists "$1" || return 0
	printf 'table ip %s\ndelete table ip %s\n%s\n' "$2" "$2" "${3:+table ip $2 { $3 \}}" | inside "$1" nft -f -
	save "$1"
}

# save NETWORK keeps what only the kernel knows of it: its rules, and its subnets' ports as comments.
save() {
	inside "$1" nft list ruleset >networks/.new
	ip -n "mb-$1" -o -4 address | while read -r _ port _ gateway _; do
		case $port in mbs*) echo "#port $(holder "${port#mbs}") ${port#mbs} $gateway" ;; esac
	done >>networks/.new
	sync networks/.new
	mv networks/.new "networks/$1"
}

private='10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 100.64.0.0/10, 198.18.0.0/15'

make_namespace() {
	exists "$1" || ip netns add "mb-$1"
	inside "$1" sh -c 'echo 1 >/proc/sys/net/ipv4/ip_forward; f=/proc/sys/net/ipv6/conf/default/disable_ipv6; [ ! -e $f ] || echo 1 >$f'
}

# create_network ID BLOCKED ALLOWED
create_network() {
	make_namespace "$1"
	# The router's own addresses, broadcasts too, are blocked here too, where a flush of its ruleset does not reach.
	own=$(ip -4 route show table local | awk '{ printf "oifname outside ip daddr %s drop; ", $2 }')
	table "$1" network "
		chain in { type filter hook input priority 0; iifname outside drop; }
		chain through {
			type filter hook forward priority -10; $own
			oifname outside ip daddr { $2 } drop
			oifname outside ${3:+ip daddr != { $3 \}} ip daddr { $private } drop
			iifname outside ct direction original ct status ! dnat drop
		}
		chain out { type filter hook postrouting priority 200; oifname outside ct status ! snat,dnat drop; }
	"
	link_outside "$1"
}

# The link to the router's own namespace has no range of its own.
link_outside() {
	link=$(transit "$1")
	nft -f - <<-END
		table inet metalbus_router { chain in { type filter hook input priority 0; }; }
		flush table inet metalbus_router
		add rule inet metalbus_router in iifname "mbx*" drop
	END
	ip link show "$link" >/dev/null 2>&1 ||
		ip link add "$link" address 02:6d:62:00:00:01 type veth peer name outside address 02:6d:62:00:00:02 netns "mb-$1"
	ip link set "$link" up
	ip neigh replace 169.254.0.2 lladdr 02:6d:62:00:00:02 dev "$link"
	ip -n "mb-$1" -batch - <<-END
		link set lo up
		link set outside up
		neigh replace 169.254.0.1 lladdr 02:6d:62:00:00:01 dev outside
		route replace default via 169.254.0.1 dev outside onlink
	END
}

delete_network() {
	rm -f "networks/$1"
	! exists "$1" || ip netns delete "mb-$1"
}

stop_dhcp() {
	pid=$(cat "subnets/$1/pid" 2>/dev/null) || return 0
	# The number may be another process's by now.
	while grep -qaF "$STATE/subnets/$1/" "/proc/$pid/cmdline" 2>/dev/null; do
		kill "$pid" 2>/dev/null || :
		sleep 0.05
	done
}

# serve SUBNET restarts its DHCP server, without the leases of hosts that have left.
serve() {
	dir=$STATE/subnets/$1
	stop_dhcp "$1"
	[ -s "$dir/config" ] || return 0
	touch "$dir/leases"
	while read -r expiry mac rest; do
		if grep -rqF "$mac" "$dir/hosts"; then echo "$expiry $mac $rest"; fi
	done <"$dir/leases" >"$dir/kept"
	mv "$dir/kept" "$dir/leases"
	inside "$(cat "$dir/network")" dnsmasq --conf-file="$dir/config" --conf-dir="$dir/hosts" \
		--pid-file="$dir/pid" --dhcp-leasefile="$dir/leases" --port=0 --bind-interfaces --dhcp-authoritative 9>&-
}

holder() { vsctl --if-exists get Port "mbs$1" external_ids:metalbus-subnet | tr -d '"'; }

# plug SUBNET NETWORK VLAN GATEWAY/BITS
plug() {
	case $(holder "$3") in '' | "$1") ;; *) die "VLAN $3 belongs to subnet $(holder "$3")" ;; esac
	vsctl --may-exist add-port "$BRIDGE" "mbs$3" -- set Port "mbs$3" "tag=$3" vlan_mode=access "external_ids:metalbus-subnet=\"$1\"" \
		-- set Interface "mbs$3" type=internal
	ip -n "mb-$2" link show "mbs$3" >/dev/null 2>&1 || ip link set "mbs$3" netns "mb-$2"
	ip -n "mb-$2" address replace "$4" dev "mbs$3"
	ip -n "mb-$2" link set "mbs$3" up
}

# create_subnet ID NETWORK VLAN GATEWAY/BITS DHCP DNS
create_subnet() {
	[ "$3" != 0 ] || die "these playbooks need a VLAN for each subnet: set the manager's vlans"
	plug "$@"
	save "$2"
	mkdir -p "subnets/$1/hosts"
	echo "$2" >"subnets/$1/network"
	if [ "$5" = true ]; then
		printf '%s\n' "interface=mbs$3" except-interface=lo "dhcp-range=${4%/*},static,1h" "dhcp-option=6${6:+,$6}" dhcp-option=tag:secondary,3
		# A network boot gets no lease, which would be taken for a sign of the installed system.
		printf '%s\n' dhcp-match=set:firmware,option:client-arch dhcp-vendorclass=set:firmware,PXEClient dhcp-vendorclass=set:firmware,HTTPClient \
			dhcp-userclass=set:firmware,iPXE dhcp-ignore=tag:firmware
	fi >"subnets/$1/config"
	serve "$1"
}

# delete_subnet ID VLAN
delete_subnet() {
	stop_dhcp "$1"
	[ "$(holder "$2")" != "$1" ] || vsctl del-port "mbs$2"
	rm -rf "subnets/${1:?}"
}

# drop_nat ID EXCEPT removes the translation's addresses, and their connections.
drop_nat() {
	for file in nat/*; do
		[ -f "$file" ] && read -r id network target <"$file" && [ "$id" = "$1" ] || continue
		address=${file#nat/}
		[ "$address $network $target" != "$2" ] || continue
		table "$network" "nat_$1" ''
		ip route flush exact "$address/32"
		# conntrack fails when it finds nothing.
		for side in --orig-dst --reply-dst; do inside "$network" conntrack -D "$side" "$address" >/dev/null 2>&1 || :; done
		rm "$file"
	done
}

# create_nat ID NETWORK EXTERNAL TARGET. A target's own address comes before the network's.
create_nat() {
	[ ! -f "nat/$3" ] || grep -q "^$1 " "nat/$3" || die "$3 is in use by another translation"
	drop_nat "$1" "$3 $2 $4"
	echo "$1 $2 $4" >"nat/$3"
	if [ -n "$4" ]; then
		table "$2" "nat_$1" "
			chain in { type nat hook prerouting priority -100; ip daddr $3 dnat to $4; }
			chain out { type nat hook postrouting priority 90; oifname outside ip saddr $4 snat to $3; }
		"
	else
		table "$2" "nat_$1" "
			chain out { type nat hook postrouting priority 100; oifname outside snat to $3; }
		"
	fi
	route_to "$2" "$3"
}

route_to() { ip route replace "$2/32" via 169.254.0.2 dev "$(transit "$1")" onlink; }

delete_nat() { drop_nat "$1" ''; }

# set_host KEY [SUBNET NETWORK DHCP-HOST FILTER]... replaces a host's reservations and filters.
set_host() {
	key=$1 kept=' '
	shift
	touch "hosts/$key"
	while [ $# -gt 0 ]; do
		kept="$kept$1 "
		grep -q "^$1 " "hosts/$key" || echo "$1 $2" >>"hosts/$key"
		table "$2" "host_${key}_$1" "$4"
		if [ "$(cat "subnets/$1/hosts/$key" 2>/dev/null)" != "dhcp-host=$3" ]; then
			echo "dhcp-host=$3" >"subnets/$1/hosts/$key"
			serve "$1" || { rm "subnets/$1/hosts/$key"; exit 1; }
		fi
		shift 4
	done
	while read -r subnet network; do
		case $kept in *" $subnet "*) echo "$subnet $network"; continue ;; esac
		table "$network" "host_${key}_$subnet" ''
		rm -f "subnets/$subnet/hosts/$key"
		serve "$subnet" </dev/null >&2
	done <"hosts/$key" >hosts/.kept
	mv hosts/.kept "hosts/$key"
}

# A group's rules are enforced with each attachment. This record is for the operator.
create_group() { echo "$2" >"groups/$1.json"; }
delete_group() { rm -f "groups/$1.json"; }

leases() {
	find subnets -name leases -exec cat {} + | awk '
		BEGIN { printf "[" }
		{ printf "%s{\"mac_address\": \"%s\", \"ip_address\": \"%s\", \"mark\": \"%s\"}", comma, $2, $3, $1; comma = "," }
		END { print "]" }'
}

# rebuild NETWORK loads its rules before it has any link, so that nothing passes unfiltered.
rebuild() {
	touch "networks/.unfinished-$1"
	make_namespace "$1"
	{ echo 'flush ruleset'; cat "networks/$1"; } | inside "$1" nft -f -
	link_outside "$1"
	grep '^#port ' "networks/$1" | while read -r _ subnet vlan gateway; do
		[ -d "subnets/$subnet" ] || continue
		plug "$subnet" "$1" "$vlan" "$gateway"
		serve "$subnet" </dev/null
	done
	for file in $(grep -rlF " $1 " nat); do route_to "$1" "${file#nat/}"; done
	rm "networks/.unfinished-$1"
}

# A network that earlier playbooks made has not been saved yet.
for known in $({ ls networks; find subnets -name network -exec cat {} +; } | sort -u); do
	if [ ! -f "networks/$known" ]; then
		! exists "$known" || save "$known"
	elif ! exists "$known" || [ -e "networks/.unfinished-$known" ]; then
		rebuild "$known" >&2
	fi
done

"$@"
# A power cut must not undo a job that has succeeded.
[ "$1" = leases ] || sync -f .
