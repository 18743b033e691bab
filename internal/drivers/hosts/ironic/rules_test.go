package ironic_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/internal/drivers/hosts/backendtest"
	"github.com/metalbus/metalbus/pkg/api"
)

// claimed is a node that the driver has claimed, with the operator's view of it.
type claimed struct {
	*testing.T
	node
	bed    backendtest.Bed
	host   backendtest.Host
	driver backend.Driver
	owner  api.Owner
}

func claim(t *testing.T, bed backendtest.Bed, kind backendtest.Kind, owner api.Owner) *claimed {
	host := bed.Enrol(t, kind)
	c := &claimed{T: t, node: node{operator{t: t, url: bed.URL()}, host.ID()}, bed: bed, host: host, owner: owner, driver: bed.Driver(t, bed.URL(), host)}
	c.must(func() error { return c.driver.Claim(t.Context(), c.id, owner) })
	return c
}

func (c *claimed) must(method func() error) {
	c.Helper()
	require.NoError(c, backendtest.Finish(c.T, func() (bool, error) { err := method(); return err == nil, err }))
}

func (c *claimed) deploy(want backend.Deployment) error {
	return backendtest.Finish(c.T, func() (bool, error) { return c.driver.Deploy(c.Context(), c.id, c.owner, want) })
}

func (c *claimed) deployed() *claimed {
	require.NoError(c, c.deploy(backendtest.NewDeployment(1)))
	return c
}

func (c *claimed) power(want api.Power) error {
	return backendtest.Finish(c.T, func() (bool, error) { return c.driver.SetPower(c.Context(), c.id, c.owner, want) })
}

func (c *claimed) wipe(attempt int64) error {
	return backendtest.Finish(c.T, func() (bool, error) { return c.driver.Wipe(c.Context(), c.id, c.owner, attempt) })
}

func (c *claimed) release() {
	c.Helper()
	c.must(func() error { return c.driver.Release(c.Context(), c.id, c.owner) })
}

func (c *claimed) check(want backend.Deployment) error {
	return backendtest.Finish(c.T, func() (bool, error) {
		err := c.driver.CheckImage(c.Context(), c.id, c.owner, want)
		return err == nil, err
	})
}

func (c *claimed) get() backend.Host {
	c.Helper()
	host, err := c.driver.Get(c.Context(), c.id)
	require.NoError(c, err)
	return host
}

// failure requires that err is one.
func (c *claimed) failure(err error) *backend.Failure {
	c.Helper()
	var f *backend.Failure
	require.ErrorAs(c, err, &f)
	return f
}

func deploymentOf(serial int64, url string) backend.Deployment {
	d := backendtest.NewDeployment(serial)
	d.Image.URL, d.Image.Format = url, ""
	return d
}

func (c *claimed) counts(deploys, wipes int) {
	c.Helper()
	gotDeploys, gotWipes := c.host.Counts()
	require.Equal(c, [2]int{deploys, wipes}, [2]int{gotDeploys, gotWipes}, "deploys and wipes")
}

// onVerb has the driver's first provisioning verb served by serve.
func (c *claimed) onVerb(serve func(http.ResponseWriter, *http.Request, http.Handler)) {
	first := make(chan struct{}, 1)
	first <- struct{}{}
	c.driver = c.bed.Driver(c.T, backendtest.Proxy(c.T, c.url, func(w http.ResponseWriter, r *http.Request, ironic http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/provision") && len(first) > 0 {
			<-first
			serve(w, r, ironic)
			return
		}
		ironic.ServeHTTP(w, r)
	}), c.host)
}

func fault(w http.ResponseWriter, status int, text string) {
	inner, _ := json.Marshal(object{"faultstring": text})
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(object{"error_message": string(inner)})
}

// ironicRules are about Ironic's own fields and states, on which the suite for
// all back ends cannot look.
var ironicRules = map[string]func(*claimed){
	"ADeployedNodeShowsItsOwnerAndIsProtected": func(c *claimed) {
		record := c.deployed().Record()
		require.Subset(c, record, object{"provision_state": "active", "instance_uuid": c.owner.UID, "protected": true, "automated_clean": true})
		require.Subset(c, record["extra"].(object)["metalbus"], object{"tenant": "acme", "name": "web-1", "uid": c.owner.UID})
	},

	"AReinstallKeepsNothingOfTheEarlierImageButTheOperatorsKeys": func(c *claimed) {
		c.set("/instance_info/root_device", object{"size": "> 100"})
		next := backendtest.NewDeployment(2)
		next.Image = api.Image{URL: "http://127.0.0.1:1/b.img", Checksum: "http://127.0.0.1:1/SUMS", ChecksumType: "sha512"}
		require.NoError(c, c.deployed().deploy(next))
		record := c.Record()
		info := record["instance_info"].(object)
		delete(info, "image_type")
		require.Equal(c, object{
			"image_source": next.Image.URL, "image_checksum": next.Image.Checksum, "configdrive": "******", "root_device": object{"size": "> 100"},
		}, info)
		require.Equal(c, true, record["protected"])
	},

	"AReinstallThatIsRefusedLeavesTheNodeProtected": func(c *claimed) {
		bad := backendtest.NewDeployment(2)
		bad.Image.URL = "no-url"
		require.ErrorAs(c, c.deployed().deploy(bad), new(*backend.Failure))
		require.Subset(c, c.Record(), object{"provision_state": "active", "protected": true})
	},

	"AReinstallThatIronicPutsOffIsNotTakenForDone": func(c *claimed) {
		c.deployed().onVerb(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			fault(w, http.StatusServiceUnavailable, "Requested action cannot be performed due to lack of free conductor workers.")
		})
		require.ErrorContains(c, c.deploy(backendtest.NewDeployment(2)), "conductor workers")
		require.NoError(c, c.deploy(backendtest.NewDeployment(2)))
		c.counts(2, 0)
	},

	"CleaningThatWasTurnedOffSinceTheClaimSparesNoWipe": func(c *claimed) {
		c.deployed().set("/automated_clean", false)
		require.NoError(c, c.wipe(1))
		c.counts(1, 1)
	},

	"AnUndeployByTheOperatorIsNoticedAndTheHostCanBeInstalledAgain": func(c *claimed) {
		require.Empty(c, c.deployed().get().Altered)
		c.set("/protected", false)
		c.move("deleted", "available")
		require.Equal(c, "it was undeployed", c.get().Altered)
		require.ErrorAs(c, c.deploy(backendtest.NewDeployment(1)), new(*backend.Failure))
		require.NoError(c, c.deploy(backendtest.NewDeployment(2)))
		require.Empty(c, c.get().Altered)
	},

	"ARebuildByTheOperatorIsNoticed": func(c *claimed) {
		c.deployed().set("/protected", false)
		c.move("rebuild", "active")
		require.Equal(c, "it was rebuilt", c.get().Altered)
	},

	"ARetiredNodesGoodWipeIsGood": func(c *claimed) {
		c.deployed().set("/retired", true)
		require.NoError(c, c.wipe(1))
		require.NotNil(c, c.get().Erased)
		c.release()
		c.counts(1, 1)
		require.Subset(c, c.Record(), object{"provision_state": "manageable", "instance_uuid": nil, "maintenance": false})
		require.Equal(c, "marked as retired", c.get().Unusable)
	},

	"ANodeThatCannotBePoweredOffIsNotClaimed": func(c *claimed) {
		c.release()
		c.set("/disable_power_off", true)
		require.Equal(c, "that cannot be powered off", c.get().Unusable)
		require.ErrorIs(c, c.driver.Claim(c.Context(), c.id, c.owner), backend.ErrNotOurs)
	},

	"SomeoneElsesDeployWithoutAnInstanceUUIDIsNotWiped": func(c *claimed) {
		require.NoError(c, c.deployed().wipe(1))
		c.set("/instance_info", object{"image_source": "http://127.0.0.1:1/theirs", "image_checksum": strings.Repeat("0", 64)})
		c.move("active", "active")
		require.ErrorIs(c, c.wipe(1), backend.ErrNotOurs)
		c.release()
		record := c.Record()
		require.NotContains(c, record["extra"], "metalbus")
		require.Contains(c, record["instance_info"], "image_source")
		c.counts(2, 1)
	},

	"ASpareTakesOverTheUIDOfAHostThatIsSetAside": func(c *claimed) {
		spare := claim(c.T, c.deployed().bed, backendtest.Plain, c.owner)
		c.must(func() error { return c.driver.SetAside(c.Context(), c.id, c.owner) })
		require.Equal(c, c.owner.UID, spare.deployed().Record()["instance_uuid"])
		require.NotNil(c, c.Record()["instance_uuid"])
	},
}

func runIronicRules(t *testing.T, newBed func(*testing.T) backendtest.Bed) {
	for name, rule := range ironicRules {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rule(claim(t, newBed(t), backendtest.Plain, backendtest.NewOwner()))
		})
	}
	t.Run("AFailedUndeployFailsTheAttemptAndTheNextRecovers", func(t *testing.T) {
		t.Parallel()
		c := claim(t, newBed(t), backendtest.WithBMC, backendtest.NewOwner()).deployed()
		require.NoError(t, c.power(api.PowerOn))
		// On real Ironic the first picks a deploy interface that needs the power.
		c.host.Break(backendtest.FailDeploy)
		c.host.Break(backendtest.FailPower)
		for attempt := range int64(2) {
			require.ErrorAs(t, c.wipe(attempt), new(*backend.Failure))
			require.Equal(t, "error", c.Record()["provision_state"])
		}
		require.Error(t, c.driver.Release(t.Context(), c.id, c.owner))
		c.host.Mend()
		require.NoError(t, c.wipe(2))
		c.counts(1, 1)
	})
}
