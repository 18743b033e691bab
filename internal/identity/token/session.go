package token

import (
	"context"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
)

// Session finds what a sign-in through the identity provider gave, by its id, as
// far as the view knows. The member is nil unless it still works.
func (s Store) Session(id string) (Info, *api.Member) {
	r := s.records().Get(id)
	if r == nil || !r.Session {
		return Info{}, nil
	}
	return r.Info, r.opens(s.members(), time.Now())
}

// EndSession forgets a sign-in, so that its credentials are not renewed.
func (s Store) EndSession(ctx context.Context, id string) error {
	r := s.records().Get(id)
	if r == nil || !r.Session {
		return nil
	}
	if err := s.record(ctx, events.AuditAccessRevoked, r); err != nil {
		return err
	}
	return s.remove(ctx, id)
}
