package query

import (
	"context"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/identity/member"
	"github.com/metalbus/metalbus/internal/identity/token"
)

func (a *Answerer) logins(ctx context.Context, tenant string, q events.Question) (events.Answer, error) {
	if q.Name != "" && (member.Directory{Log: a.Log}).Get(tenant, q.Name) == nil {
		return refuse("name", events.CodeNotFound, "member %s does not exist in tenant %s", problem.Shown(q.Name), tenant)
	}
	logins, err := token.Store{Log: a.Log}.Logins(ctx, tenant, q.Name)
	return events.Answer{Logins: logins}, err
}
