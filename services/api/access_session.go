package api

import (
	"encoding/json"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/identity/token"
)

// outlivesAsker is true for what a person who has signed in issues to another
// member. Their own credentials last minutes, in which no program could be set up.
// What they issue to themselves still ends with those, so that the provider can end it.
func (i *issuer) outlivesAsker(by asker, grant token.Grant) bool {
	var sender server.ClientInfo
	if json.Unmarshal([]byte(by.header.Get(server.ClientInfoHdr)), &sender) != nil {
		return false
	}
	user, err := jwt.DecodeUserClaims(sender.Jwt)
	if err != nil {
		return false
	}
	_, own := token.Store{Log: i.env.Log}.Session(user.Subject)
	to := member.Directory{Log: i.env.Log}.Named(grant.Tenant, grant.Member, grant.ReadOnly)
	return own != nil && own.Metadata.UID == by.UID && to != nil && to.Metadata.UID != by.UID
}
