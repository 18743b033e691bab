package e2e

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

func TestDualStackExampleGivesEachServerAnIPv6AddressAndAName(t *testing.T) {
	s := site.Start(t, dev.Options{Hosts: 2})
	as := []string{"--context", filepath.Join(s.Dir, dev.ContextFile)}
	site.Run(t, append(as, "apply", "-f", "../../examples/dual-stack", "--wait")...)
	var addresses []string
	for _, name := range []string{"node-1", "node-2"} {
		a := site.Get[*api.Instance](s.User, name).Status.NetworkAttachments[0]
		assert.Equal(t, name+".cluster.internal", a.DNSName)
		addresses = append(addresses, a.ReservedAddress+" "+a.IPv6Address)
	}
	assert.ElementsMatch(t, []string{"10.30.0.2 fd00:30::2", "10.30.0.3 fd00:30::3"}, addresses)
	site.Run(t, append(as, "delete", "-f", "../../examples/dual-stack", "--wait")...)
}
