package account

import (
	"github.com/nats-io/jwt/v2"

	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/pkg/api"
)

// A door is a part of the services' account that others may reach. An outside
// server has the list in its configuration file.
const (
	requestDoor  = "metalbus.requests."
	operatorDoor = "metalbus.operator."
	queryDoor    = "metalbus.query."
	accessDoor   = "metalbus.access."
	statusDoor   = "metalbus.status."
)

var serviceDoors = []string{requestDoor, operatorDoor, queryDoor, accessDoor}

// imported joins a subject of a member's account to one of the services'.
type imported struct {
	local, remote string
	kind          jwt.ExportType
	// share has the server say which credentials ask, which AskerExpires reads.
	share bool
}

// importsOf is all that a member reaches on NATS: what lies under its tenant's
// name, or in fleet under any. What it sends arrives with its stamp.
func importsOf(c member.Caller, role api.Role) []imported {
	fleet, tenant, requestDoors := c.Tenant == api.Fleet, c.Tenant, []string{requestDoor}
	if fleet {
		tenant, requestDoors = "*", []string{requestDoor, operatorDoor}
	}
	stamped := func(local, remote string) imported {
		return imported{local: local, remote: c.Stamp(remote), kind: jwt.Service}
	}
	status, queries := statusDoor+tenant+".>", queryDoor+tenant+".>"
	all := []imported{{local: status, remote: status, kind: jwt.Stream}, stamped(queries, queries)}
	for _, door := range requestDoors {
		if subject := door + tenant + ".>"; role.Includes(api.RoleEditor) {
			all = append(all, stamped(subject, subject))
		} else {
			all = append(all, stamped(subject, queryDoor+tenant+"."+string(member.RefusedRequest)+".>"))
		}
	}
	for _, subject := range []string{accessDoor + "sign", accessDoor + "tokens"} {
		all = append(all, imported{local: subject, remote: c.Stamp(subject), kind: jwt.Service, share: true})
	}
	const doubts, signature = accessDoor + "doubts", accessDoor + "signature"
	if fleet && role.Includes(api.RoleEditor) {
		all = append(all, imported{local: signature, remote: signature, kind: jwt.Service})
	}
	switch {
	case fleet && role.Includes(api.RoleAdmin):
		all = append(all, imported{local: doubts, remote: doubts, kind: jwt.Service})
	case fleet:
		all = append(all, stamped(doubts, queryDoor+api.Fleet+"."+string(member.RefusedDoubts)))
	}
	return all
}
