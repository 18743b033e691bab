package fabrictest

import (
	"github.com/google/uuid"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

var memberRules = []rule[*rackWorld]{
	{"ARuleFollowsAGroupsMembers/BetweenSubnets", []need{peersGroups, filters}, aRuleFollowsAGroupsMembers("10.0.1.0/24")},
	{"ARuleFollowsAGroupsMembers/BetweenNeighbours", []need{peersGroups, atPort}, aRuleFollowsAGroupsMembers("")},
	{"AnEgressRuleFollowsAGroupsMembers", []need{peersGroups, filters}, anEgressRuleFollowsAGroupsMembers},
}

func peers(group string) fabric.Rule { return fabric.Rule{Protocol: "all", Group: group} }

// aRuleFollowsAGroupsMembers has the clients on the server's subnet if it is given no other.
// The server is wired once, before the group has any member.
func aRuleFollowsAGroupsMembers(clientRange string) func(*rackWorld) {
	return func(w *rackWorld) {
		servers, web, other := w.privateTenant(), uuid.NewString(), uuid.NewString()
		clients := servers
		if clientRange != "" {
			clients = w.subnet(servers.Network, clientRange)
		}
		from := func(host string) []path { return ways(host, h1, servers, 10) }
		w.boot(h1, at(servers, 10, peers(web)))
		w.boot(h2, member(at(clients, 20), other, web))
		w.boot(h3, member(at(clients, 30), other))
		w.reachesAll(from(h2))
		w.only(from(h2)[0], from(h3)...)

		w.edit(h3, member(at(clients, 30), web))
		var flows []*flow
		for _, p := range from(h2) {
			flows = append(flows, w.open(p.port(7001)))
		}
		// What a member was in is known without the run of the service that wired it.
		w.stop()
		w.start()
		w.edit(h2, member(at(clients, 20), other))
		for _, f := range flows {
			f.isCut()
		}
		w.reachesAll(from(h3))
		w.only(from(h3)[0], from(h2)...)

		// An address does not take its groups to its next holder.
		w.edit(h2, member(at(clients, 20), web))
		w.wire(h3)
		w.boot(h4, at(clients, 30))
		w.only(from(h2)[0], from(h4)...)
	}
}

func anEgressRuleFollowsAGroupsMembers(w *rackWorld) {
	clients, db := w.privateTenant(), uuid.NewString()
	servers := w.subnet(clients.Network, "10.0.1.0/24")
	w.boot(h1, sending(at(clients, 10), peers(db)))
	w.boot(h2, member(openAt(servers, 20), db))
	w.boot(h3, openAt(servers, 30))
	first, second := ways(h1, h2, servers, 20), ways(h1, h3, servers, 30)
	w.reachesAll(first)
	w.only(first[0], second...)

	w.edit(h2, openAt(servers, 20))
	w.edit(h3, member(openAt(servers, 30), db))
	w.reachesAll(second)
	w.only(second[0], first...)
}
