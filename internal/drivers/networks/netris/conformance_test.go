package netris_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabrictest"
	"github.com/metalbus/metalbus/internal/drivers/networks/netris"
	"github.com/metalbus/metalbus/internal/drivers/networks/netris/netristest"
	"github.com/metalbus/metalbus/internal/sim/cabling"
)

func TestConformance(t *testing.T) {
	for name, quirks := range map[string]netristest.Quirks{
		"Plain":      {},
		"EveryQuirk": {NotModified: 23, NumbersAsStrings: true, BareIDs: true, NestedPorts: true, QuietRefusals: true, ExpiredStatus: http.StatusOK, SettleReads: 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fabrictest.Run(t, func(t *testing.T) (fabric.Networks, []cabling.Host) {
				controller := netristest.Start(t, fabrictest.Hosts)
				controller.SetQuirks(quirks)
				settings := controller.Settings()
				if name != "Plain" {
					withLinks(&settings)
				}
				driver, err := netris.New(settings, zap.NewNop())
				require.NoError(t, err)
				return driver, cabling.Hosts(fabrictest.Hosts, fabrictest.PortsPerHost)
			})
		})
	}
}
