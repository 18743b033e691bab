package fleet

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/dev"
	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/sim/control"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/test/site"
)

// awaitFinding polls, since findings are no events.
func awaitFinding(t *testing.T, admin *site.User, subject string) {
	t.Helper()
	require.Eventually(t, func() bool {
		findings, _, err := admin.Client.Findings(t.Context())
		return err == nil && slices.ContainsFunc(findings, func(f events.Finding) bool { return strings.Contains(f.Subject, subject) })
	}, site.Patience, 100*time.Millisecond)
}

func unavailableFor(reason string) func(*api.Host) bool {
	return func(h *api.Host) bool { return h.Status.Unavailable != nil && h.Status.Unavailable.Reason == reason }
}

func assertUntouched(t *testing.T, s *site.Site, host string) {
	t.Helper()
	assert.Equal(t, api.PowerOn, s.Show(host).Power)
	assert.Equal(t, [3]int{1, 1, 0}, counts(s, host))
}

func TestLostTranslationIsRestored(t *testing.T) {
	s := start(t, dev.Options{Hosts: 1, Configure: func(c *config.Config) { c.Networking.ResyncInterval = moment }})
	s.Up(site.Instance("web", withExternalAddress))
	want := s.Rack.Translations()
	require.Len(t, want, 1)
	_, err := control.RemoveTranslation.Do(s.Ctx(), control.NewClient(s.Rack.URL), want[0].ID)
	require.NoError(t, err)
	require.Eventually(t, func() bool { return assert.ObjectsAreEqual(want, s.Rack.Translations()) }, site.Patience, 20*time.Millisecond)
}

func TestEmptiedIronicFreesNothingAndDoctorExplains(t *testing.T) {
	s := start(t, dev.Options{Hosts: 3})
	web, db := s.Up(site.Instance("web")), s.Up(site.Instance("db"))
	require.NoError(t, s.Rack.EmptyIronic())
	all := site.AwaitAll(s.Admin, func(all hosts) bool { return site.Count(all, unavailableFor("Missing")) == 3 })
	assert.Equal(t, 1, times(s.Admin, all["host-1"], events.Vanished))
	assert.Equal(t, api.PhaseUnavailable, site.Await(s.User, "web", waitsFor("Missing")).Status.Phase)
	assert.Regexp(t, `host host-1: it has vanished .* demo/web`, complaints(t, s.Dir))

	// The operator enrols one machine under a new id, and the other under its old one.
	enrol(t, s, `"name": "again"`, web.Status.NetworkAttachments[0].MAC)
	enrol(t, s, `"uuid": "`+db.Status.Host.ExternalID+`"`, db.Status.NetworkAttachments[0].MAC)
	site.Await(s.Admin, "again", unavailableFor("Duplicate"))
	site.Await(s.Admin, "host-2", unavailableFor("TakenByAnother"))
	s.Apply(site.Instance("newcomer"))
	site.Await(s.User, "newcomer", waitsFor("NoHostAvailable"))
	s.Down(site.Instance("newcomer"))
	said := complaints(t, s.Dir)
	assert.Contains(t, said, "host again: duplicate")
	assert.Contains(t, said, "host host-2: the back end has lost its owner's stamp")
	assertUntouched(t, s, "host-1")
	assertUntouched(t, s, "host-2")

	// Doctor's advice for giving the host up.
	s.Down(web)
	operate(t, s.Dir, "host", "recover", "host-1")
	site.AwaitAll(s.Admin, func(all hosts) bool { return all["host-1"] == nil })
	assert.Equal(t, "Duplicate", hostIn(s.Admin, "again", api.PhaseQuarantined).Status.Quarantine.Reason, "the machine still runs web's system")
	assertIsolated(t, s, 0)
}

func TestEmptiedStoreWipesNothingAndDoctorExplains(t *testing.T) {
	t.Parallel()
	old := site.Start(t, dev.Options{Hosts: 2})
	old.Up(site.Instance("web"))
	require.NoError(t, old.Close())
	require.NoError(t, os.RemoveAll(filepath.Join(old.Dir, "store")))
	site.Run(t, "store", "start-empty", "--config", filepath.Join(old.Dir, "metalbus.yaml"))

	s := site.Start(t, dev.Options{Dir: old.Dir})
	orphan := hostIn(s.Admin, "host-1", api.PhaseQuarantined)
	assert.Equal(t, []events.What{events.Discovered, events.Quarantined}, s.Admin.Milestones(orphan))
	assert.Equal(t, "host-2", s.Up(site.Instance("web")).Status.Host.Name)
	s.Apply(site.Instance("next"))
	site.Await(s.User, "next", waitsFor("NoHostAvailable"))
	machines := s.Rack.Machines()
	assert.NotEqual(t, machines[0].Ports[0].Subnet, machines[1].Ports[0].Subnet)
	assertUntouched(t, s, "host-1")
	awaitFinding(t, s.Admin, machines[0].Ports[0].Subnet)
	said := complaints(t, s.Dir)
	assert.Regexp(t, `host host-1: orphaned.* demo/web`, said)
	assert.Contains(t, said, "the log has no record of it")
	_, _, err := s.Client.Findings(s.Ctx())
	require.ErrorContains(t, err, "only the operator")

	operate(t, s.Dir, "host", "recover", "host-1")
	site.Await(s.User, "next", ready)
	assert.Equal(t, [3]int{2, 2, 1}, counts(s, "host-1"))
}
