package networking

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
)

func strayOn(addresses ...string) func(*world) {
	return func(w *world) {
		for _, address := range addresses {
			w.fabric.translations[address] = fabric.Translation{ID: address, External: netip.MustParseAddr(address)}
		}
	}
}

func TestAddressOfAStrayTranslationIsNotGivenOutUntilItIsGone(t *testing.T) {
	w := newWorld(t, sweeping, strayOn("192.0.2.1", "192.0.2.2"))
	w.pool("large", "192.0.2.0/30")
	w.pool("small", "198.51.100.7/32")
	await(w, "large", func(p *api.ExternalIPPool) bool { return p.Status.Total == 2 && p.Status.Available == 0 })
	ready[*api.ExternalIPPool](w, "small")
	w.address("first", "")
	assert.Equal(t, "198.51.100.7", ready[*api.ExternalIP](w, "first").Status.Address)

	w.address("second", "")
	because[*api.ExternalIP](w, "second", api.ConditionReady, "PoolFull")
	w.fabric.with(func() { delete(w.fabric.translations, "192.0.2.2") })
	assert.Equal(t, "192.0.2.2", ready[*api.ExternalIP](w, "second").Status.Address)
}

func TestNoAddressIsGivenOutBeforeTheManagerHasSaidWhatItHolds(t *testing.T) {
	var mend func()
	w := newWorld(t, strayOn("192.0.2.1"), func(w *world) { mend = w.fabric.fail("Audit") })
	w.pool("public", "192.0.2.0/30")
	w.address("first", "public")
	because[*api.ExternalIP](w, "first", api.ConditionReady, reasonManagerError)
	mend()
	assert.Equal(t, "192.0.2.2", ready[*api.ExternalIP](w, "first").Status.Address)
}
