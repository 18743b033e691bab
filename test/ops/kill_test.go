package ops

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

var kills = flag.Int("kills", 4, "kill a busy installation this many times")

// A tenant at its budget has its history purged all the time, which removes
// files and leaves gaps as damage would.
func TestKillAmidWritesAndPurgesIsNotTakenForALoss(t *testing.T) {
	t.Parallel()
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 0))
	for round := range *kills + 1 {
		d := site.SpawnDev(t, dir, "--hosts", "1", "--instant", "--no-packets")
		require.NotContains(t, d.Output(), "lost data", "round %d", round)
		user, admin := site.Login(t, d.Tenant), site.Login(t, d.Operator)
		admin.Apply(site.Named(dev.Tenant, &api.Tenant{Spec: api.TenantSpec{StorageBytes: 1 << 20}}))
		ctx, stop := context.WithCancel(user.Ctx())
		written := make(chan struct{})
		go func() {
			defer close(written)
			for n := 0; ctx.Err() == nil; n++ {
				secret := site.Named(fmt.Sprint("s-", n%4), &api.Secret{Spec: api.SecretSpec{Data: map[string]string{"k": fmt.Sprint(round, n)}}})
				secret.Metadata.Annotations = map[string]string{"pad": strings.Repeat("x", 20_000)}
				// Either may be refused while an earlier deletion is under way.
				if _, _ = user.Client.Apply(ctx, secret); n%3 == 0 {
					_, _ = user.Client.Delete(ctx, api.KindOf(secret), secret.Metadata.Name, events.DeletionRequest{})
				}
				select {
				case written <- struct{}{}:
				case <-ctx.Done():
				}
			}
		}()
		for range 10 + random.IntN(60) {
			<-written
		}
		// The writer is in the middle of its next requests when this is answered.
		_, _, err := admin.Client.Findings(ctx)
		require.NoError(t, err)
		d.Kill()
		stop()
		for range written {
		}
		user.Client.Close()
		admin.Client.Close()
	}
}
