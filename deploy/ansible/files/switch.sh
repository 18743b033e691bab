#!/bin/sh
# Reads and sets the ports of an Open vSwitch bridge. It is safe to run twice.
# BRIDGE names the bridge. OVSDB, OPENFLOW, UPLINKS and ISOLATION_VLAN may be empty.
set -euf

vsctl() { ovs-vsctl --timeout=60 ${OVSDB:+"--db=$OVSDB"} "$@"; }
ofctl() { ovs-ofctl --timeout=60 -O OpenFlow14 "$@"; }
die() { echo "$*" >&2; exit 1; }
among() { case " $2 " in *" $1 "*) true ;; *) false ;; esac; }

# OPENFLOW stays empty if the bridge takes no rules, or if it is not known where.
socket=${OVSDB%/*}/$BRIDGE.mgmt
case ${OPENFLOW:+given}$OVSDB in
'') OPENFLOW=$BRIDGE ;;
unix:*) [ ! -S "${socket#unix:}" ] || OPENFLOW=$socket ;;
esac
case $(vsctl get Bridge "$BRIDGE" protocols) in '[]' | *OpenFlow14*) ;; *) OPENFLOW= ;; esac

# port_of INTERFACE names the interface's own port, or its bond.
port_of() {
	[ "$(vsctl iface-to-br "$1")" = "$BRIDGE" ] || die "bridge $BRIDGE has no port $1"
	vsctl --bare --columns=name find Port "interfaces{>=}$(vsctl get Interface "$1" _uuid)"
}

# show PORT sets tag, trunks, members, host, subnet, and tagged, which has VLAN=SUBNET words.
show() {
	shown=$(vsctl get Port "$1" tag trunks interfaces external_ids \
		-- --if-exists get Port "$1" external_ids:metalbus-host external_ids:metalbus-subnet)
	{ read -r tag; read -r trunks; read -r interfaces; read -r ids; read -r host || :; read -r subnet || :; } <<-END
		$(echo "$shown" | tr -d '"')
	END
	[ "$tag" != '[]' ] || tag=0
	tagged=$(echo "$ids" | tr -s '{}, ' '\n' | sed -n 's/^metalbus-subnet-\([0-9]*=\)/\1/p')
	members=
	for id in $(echo "$interfaces" | tr -d '[],'); do
		members="${members:+$members }$(vsctl get Interface "$id" name | tr -d '"')"
	done
}

# cookie INTERFACE marks its rules.
cookie() { echo "0x6d62$(printf %s "$1" | sha256sum | cut -c-12)"; }

# forbidden VLAN GATEWAYS lists the frames that a port drops: a second tag, the answers
# of DHCP servers, router advertisements, what the switch cannot parse, and all that
# poses as a gateway. A gateway is VLAN,MAC,ADDRESS,...
forbidden() {
	echo dl_type=0x8100 dl_type=0x88a8 dl_type=0x9100 udp,tp_dst=68 udp6,tp_dst=546 icmp6,icmp_type=134 \
		arp,arp_op=0 ip,nw_proto=0 ipv6,nw_proto=0 icmp6,icmp_type=136,nd_target=::
	[ "$1" = 0 ] || echo "vlan_tci=$1/0xfff"
	for gateway in $2; do
		inside=vlan_tci=${gateway%%,*}/0xfff gateway=${gateway#*,}
		[ "$inside" != "vlan_tci=$1/0xfff" ] || inside=vlan_tci=0/0xfff
		echo "$inside,dl_src=${gateway%%,*}"
		for address in $(echo "${gateway#*,}" | tr , ' '); do
			case $address in
			*:*) echo "$inside,ipv6,ipv6_src=$address $inside,icmp6,icmp_type=136,nd_target=$address" ;;
			*) echo "$inside,ip,nw_src=$address $inside,arp,arp_spa=$address" ;;
			esac
		done
	done
}

# guard OLD NEW FRAMES removes the rules of some interfaces and gives rules to others, in one step.
guard() {
	[ -n "$OPENFLOW" ] || return 0
	changes=$(
		for interface in $1; do echo "delete cookie=$(cookie "$interface")/-1"; done
		for interface in ${3:+$2}; do
			rule="add cookie=$(cookie "$interface"),priority=65000,in_port=$(vsctl get Interface "$interface" ofport)"
			for frame in $3; do echo "$rule,$frame,actions=drop"; done
		done
	)
	# By default a first fragment's ports are hidden, so a DHCP answer in fragments would pass.
	ofctl set-frags "$OPENFLOW" nx-match
	echo "$changes" | ofctl --bundle add-flows "$OPENFLOW" -
}

# take_over INTERFACES HOST sets old to the ports that have the interfaces, and touched to
# all their members. It fails if one is not the host's to set.
take_over() {
	old= touched=
	for interface in $1; do
		port=$(port_of "$interface")
		! among "$port" "$old" || continue
		show "$port"
		old="${old:+$old }$port" touched="$touched $members"
		for member in $port $members; do ! among "$member" "$UPLINKS" || die "port $interface is an uplink"; done
		[ "$host" != "$2" ] || continue
		[ -z "$host$subnet" ] || die "port $interface is on subnet $subnet for another"
		[ "$trunks" = '[]' ] || die "port $interface is set up as a trunk"
		for member in $members; do
			among "$member" "$1" || die "port $interface is in bond $port, which is not the host's"
			case $(vsctl get Interface "$member" type) in
			'""' | system | dpdk | afxdp) ;;
			*) die "port $member is no host's cable" ;;
			esac
		done
	done
}

# Open vSwitch forgets a port's MACs when its VLANs change, but for a second it may learn one
# again in the old VLAN, from its cache of flows, and then deliver that VLAN's frames to the
# port. So a change also sets this, and removing it has the switch forget once more.
unsettled=other_config:qinq-ethtype=802.1q

# settle PORTS passes over the names that are no port's.
settle() {
	sleep 1
	vsctl $(for one in $1; do echo "-- --if-exists remove Port $one other_config qinq-ethtype"; done)
}

# set_link INTERFACES VLAN HOST SUBNET [TAGGED [GATEWAYS]]. Several interfaces make an LACP
# bond. Only on a subnet does a link reach other hosts' ports: a host on the provisioning
# network may run anything.
set_link() {
	wanted=$1 vlan=$2 link_host=$3 link_subnet=$4 link_tagged=${5:-} first=${1%% *} frames=
	[ "$vlan" = "$ISOLATION_VLAN" ] || frames=$(forbidden "$vlan" "${6:-}")
	take_over "$wanted" "$link_host"

	# The arguments become one transaction, so that no interface is ever in two ports or in none.
	set --
	port=$old
	if [ "$(echo $touched | wc -w) $(echo "$old" | wc -w)" != "$(echo "$wanted" | wc -w) 1" ]; then
		for port in $old; do set -- "$@" -- remove Bridge "$BRIDGE" ports "$(vsctl get Port "$port" _uuid)"; done
		joined=
		for member in $touched; do
			id=$(vsctl get Interface "$member" _uuid)
			if among "$member" "$wanted"; then
				joined="$joined $id"
			else
				set -- "$@" -- "--id=@$id" create Port "name=\"$member\"" "interfaces=$id" vlan_mode=access "tag=$ISOLATION_VLAN" protected=true $unsettled \
					-- add Bridge "$BRIDGE" ports "@$id"
			fi
		done
		[ "$wanted" = "$first" ] && port=$first || port=mbus-bond-$first
		set -- "$@" -- --id=@new create Port "name=\"$port\"" "interfaces=[$joined]"
		last="-- add Bridge $BRIDGE ports @new"
	else
		for stamp in $tagged; do set -- "$@" -- remove Port "$port" external_ids "metalbus-subnet-${stamp%%=*}"; done
		set -- "$@" -- remove Port "$port" external_ids metalbus-host metalbus-subnet -- set Port "$port"
		last=
	fi

	mode=access protected=true vlans=
	for stamp in $link_tagged; do
		mode=native-untagged vlans="$vlans ${stamp%%=*}"
		set -- "$@" "external_ids:metalbus-subnet-${stamp%%=*}=\"${stamp#*=}\""
	done
	if [ -n "$link_subnet$link_tagged" ]; then
		protected=false
		set -- "$@" "external_ids:metalbus-host=\"$link_host\"" ${link_subnet:+"external_ids:metalbus-subnet=\"$link_subnet\""}
	fi
	if [ "$vlan" = 0 ]; then
		# With no trunks, a trunk has every VLAN.
		[ -n "$vlans" ] || die "port $first is given no VLAN"
		mode=trunk vlan='[]'
	fi
	# A system that knows of no bond, such as a rescue system, gets by on the first port.
	[ "$wanted" = "$first" ] || set -- "$@" lacp=active bond_mode=balance-tcp \
		other_config:lacp-time=fast other_config:lacp-fallback-ab=true "other_config:bond-primary=\"$first\""

	[ -z "$frames" ] || guard '' "$wanted" "$frames"
	vsctl "$@" "vlan_mode=$mode" "tag=$vlan" "trunks=[$vlans]" "protected=$protected" $unsettled $last >/dev/null
	settle "$port $touched"
	guard "$touched" "$wanted" "$frames"
}

isolate() { set_link "$1" "$ISOLATION_VLAN" "$2" ''; }

# leave HOST [PORT VLAN SUBNET]... isolates each of the host's ports that is not
# yet where it is wanted, and those that the host no longer lists. VLAN 0 is nowhere.
leave() {
	owner=$1 listed=' '
	shift
	while [ $# -gt 0 ]; do
		listed="$listed$1 "
		port=$(port_of "$1")
		show "$port"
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
		[ "$2" = 0 ] || set_link "$1" "$2" "$owner" "$3"
		shift 3
	done
}

# list gives a bond as its members.
list() {
	ports=$(vsctl list-ports "$BRIDGE") comma=
	[ -z "$OPENFLOW" ] || rules=$(ofctl dump-flows "$OPENFLOW" cookie=0x6d62000000000000/0xffff000000000000)
	printf '['
	for port in $ports; do
		show "$port"
		! among "$port" "$UPLINKS" || trunks='[]'
		bond=$(echo "$members" | sed -n 's/ /", "/gp')
		stamps=$(echo "$tagged" | sed -n 's/\([0-9]*\)=\(.*\)/{"vlan": \1, "subnet_id": "\2"}/p' | paste -sd ,)
		for member in $members; do
			guarded=null
			[ -z "$OPENFLOW" ] || case $rules in *"$(cookie "$member")"*) guarded=true ;; *) guarded=false ;; esac
			printf '%s{"name": "%s", "vlan": %s, "tagged": %s, "bond": [%s], "guarded": %s, ' "$comma" "$member" "$tag" "$trunks" "${bond:+\"$bond\"}" "$guarded"
			printf '"host_id": "%s", "subnet_id": "%s", "tagged_subnets": [%s]}' "$host" "$subnet" "$stamps"
			comma=,
		done
	done
	echo ']'
}

"$@"
