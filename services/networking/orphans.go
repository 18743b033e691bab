package networking

import (
	"context"
	"sync"
	"time"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/services/networking/internal/claims"
)

// orphans are instances that may have ended with claims left, as a forced
// deletion leaves them. No loop runs for a resource that is gone.
type orphans struct {
	suspects sync.Map // of claims.Party
	signal   reconcile.Signal
}

func (o *orphans) suspect(instance claims.Party) {
	o.suspects.Store(instance, nil)
	o.signal.Raise()
}

// releaseOrphans frees the claims of each that nothing is wired or forwards to.
// The rest are suspected again when such a claim is released.
func (s *networking) releaseOrphans(ctx context.Context) (pause time.Duration, err error) {
	for key := range s.orphans.suspects.Range {
		s.orphans.suspects.Delete(key)
		if err = s.releaseOrphan(ctx, key.(claims.Party)); err != nil {
			s.orphans.suspects.Store(key, nil)
			return time.Second, err
		}
	}
	return time.Hour, nil
}

func (s *networking) releaseOrphan(ctx context.Context, instance claims.Party) error {
	if len(s.book.HeldBy(instance.UID)) == 0 {
		return nil
	}
	if err := s.Log.Sync(ctx); err != nil {
		return err
	}
	if !s.gone(instance) || s.book.Count(instance.UID) > 0 {
		return nil
	}
	return s.book.Release(ctx, s.book.HeldBy(instance.UID)...)
}
