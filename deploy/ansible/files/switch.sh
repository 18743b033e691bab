#!/bin/sh
# Reads and sets the ports of an Open vSwitch bridge. It is safe to run twice.
# BRIDGE names the bridge. OVSDB, UPLINKS and ISOLATION_VLAN may be empty.
set -euf

vsctl() { ovs-vsctl --timeout=60 ${OVSDB:+"--db=$OVSDB"} "$@"; }
die() { echo "$*" >&2; exit 1; }

# show PORT sets tag, trunks, host and subnet.
show() {
	shown=$(vsctl get Port "$1" tag trunks -- --if-exists get Port "$1" external_ids:metalbus-host external_ids:metalbus-subnet)
	{ read -r tag; read -r trunks; read -r host || :; read -r subnet || :; } <<-END
		$(echo "$shown" | tr -d '"')
	END
	[ "$tag" != '[]' ] || tag=0
}

is_uplink() { case " $UPLINKS " in *" $1 "*) true ;; *) false ;; esac; }

# set_port PORT VLAN HOST SUBNET. Only on a subnet does a port reach other hosts'
# ports: a host on the provisioning network may run anything.
set_port() {
	protected=true
	[ -z "$4" ] || protected=false
	[ "$(vsctl port-to-br "$1")" = "$BRIDGE" ] || die "bridge $BRIDGE has no port $1"
	! is_uplink "$1" || die "port $1 is an uplink"
	show "$1"
	if [ "$host" != "$3" ]; then
		[ -z "$host$subnet" ] || die "port $1 is on subnet $subnet for another"
		[ "$trunks" = '[]' ] || die "port $1 is set up as a trunk"
		case $(vsctl get Interface "$1" type) in
		'""' | system | dpdk | afxdp) ;;
		*) die "port $1 is no host's cable" ;;
		esac
	fi
	vsctl set Port "$1" vlan_mode=access "tag=$2" 'trunks=[]' "protected=$protected" \
		-- remove Port "$1" external_ids metalbus-host metalbus-subnet \
		${4:+-- set Port "$1" "external_ids:metalbus-host=\"$3\"" "external_ids:metalbus-subnet=\"$4\""}
}

isolate() { set_port "$1" "$ISOLATION_VLAN" "$2" ''; }

# leave HOST [PORT VLAN SUBNET]... isolates each of the host's ports that is not
# yet where it is wanted, and those that the host no longer lists. VLAN 0 is nowhere.
leave() {
	owner=$1 listed=' '
	shift
	while [ $# -gt 0 ]; do
		listed="$listed$1 "
		show "$1"
		[ "$2" != 0 ] && [ "$tag $subnet" = "$2 $3" ] || isolate "$1" "$owner"
		shift 3
	done
	stamped=$(vsctl --bare --columns=name find Port "external_ids:metalbus-host=\"$owner\"")
	for port in $stamped; do
		case $listed in *" $port "*) ;; *) isolate "$port" "$owner" ;; esac
	done
}

# join takes the same arguments as leave.
join() {
	owner=$1
	shift
	while [ $# -gt 0 ]; do
		[ "$2" = 0 ] || set_port "$1" "$2" "$owner" "$3"
		shift 3
	done
}

list() {
	ports=$(vsctl list-ports "$BRIDGE") comma=
	printf '['
	for port in $ports; do
		show "$port"
		! is_uplink "$port" || trunks='[]'
		printf '%s{"name": "%s", "vlan": %s, "tagged": %s, "host_id": "%s", "subnet_id": "%s"}' "$comma" "$port" "$tag" "$trunks" "$host" "$subnet"
		comma=,
	done
	echo ']'
}

"$@"
