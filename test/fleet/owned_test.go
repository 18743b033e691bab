package fleet

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestWhatWasMadeForAResourceGoesWithItWhateverItsKind(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1})
	secret := func(name string) *api.Secret {
		return site.Named(name, &api.Secret{Spec: api.SecretSpec{Data: map[string]string{"key": "text"}}})
	}
	web, owned := s.Up(site.Instance("web")), secret("owned")
	owned.Metadata.Owner = new(resource.RefOf(web))
	s.Admin.For(dev.Tenant).Apply(owned, secret("apart"))
	s.Down(web)
	left := eventlog.List[*api.Secret](s.Daemon.Log)
	if assert.Len(t, left, 1) {
		assert.Equal(t, "apart", left[0].Metadata.Name)
	}
}
