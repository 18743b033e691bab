// Package e2e tests whole installations, as their users meet them.
package e2e

import (
	"os"
	"testing"

	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestMain(m *testing.M) { os.Exit(site.Main(m)) }

var (
	ready = site.In[*api.Instance](api.PhaseReady)
)

func waitsFor(reason string) func(*api.Instance) bool {
	return site.Says[*api.Instance](api.ConditionReady, reason)
}

func hostIn(s *site.Site, name string, phase api.Phase) *api.Host {
	return site.Await(s.Admin, name, site.In[*api.Host](phase))
}
