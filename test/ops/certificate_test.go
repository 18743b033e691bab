package ops

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/install"
	"github.com/metalbus/metalbus/internal/sim"
	"github.com/metalbus/metalbus/internal/testkit/testport"
	"github.com/metalbus/metalbus/pkg/client"
	"github.com/metalbus/metalbus/test/site"
)

func TestOutsideServerTakesARenewedCertificateInAReload(t *testing.T) {
	t.Parallel()
	in := initialise(t, sim.Options{Hosts: 1}, "--url", "tls://"+testport.Address(t))
	server := in.startNATS()
	site.SpawnServe(t, in.configFile)
	tenant := in.tenant()
	as, err := client.LoadContext(in.path("acme.json"))
	require.NoError(t, err)

	require.NoError(t, install.Renew(in.dir, []string{"renewed.example"}))
	server.Signal(syscall.SIGHUP)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		newcomer, err := client.Connect(as)
		require.NoError(t, err)
		defer newcomer.Close()
		state, err := newcomer.Conn().TLSConnectionState()
		require.NoError(t, err)
		assert.Contains(t, state.PeerCertificates[0].DNSNames, "renewed.example")
	}, site.Patience, 50*time.Millisecond)

	tenant.Up(site.Instance("web"))
	assert.Zero(t, tenant.Client.Conn().Stats().Reconnects)
}
