package validate

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/pkg/api"
)

const onePool = "hostSets: [{hostType: small, replicas: 1}], "

func TestWhatIsRefusedOfReservationsQuotasAndClusters(t *testing.T) {
	const reservation, pool = "tenant: demo, hostType: small, ", onePool + "instance: {template: noop}, "
	for _, c := range [][3]string{
		{"reservation r", reservation + "hostSelector: {rack: a}", ""},
		{"reservation r", reservation, "spec.count Required"},
		{"reservation r", reservation + "count: 0, hostSelector: {rack: a}", "spec.count Invalid"},
		{"reservation r", "tenant: nobody, hostType: small, count: 1", "spec.tenant NotFound"},
		{"reservation r", reservation + `count: 1, startsAt: "2031-01-02T00:00:00Z", expiresAt: "2031-01-01T00:00:00Z"`, "spec.startsAt Invalid"},
		{"tenant demo", "hostQuota: {small: -1}", "spec.hostQuota.small Invalid"},
		{"instancepool p", pool + `placement: {together: "not a key"}`, "spec.placement.together Invalid"},
		{"instancepool p", pool + "placement: {together: rack, spread: rack}", "spec.placement.spread Invalid"},
		{"instancepool p", pool + "rollout: {maxUnavailable: 0}", "spec.rollout.maxUnavailable Invalid"},
	} {
		assert.ElementsMatch(t, split(c[2]), faults(newWorld(t).apply(c[0], "spec: {"+c[1]+"}")), c[1])
	}
}

func TestHostQuotaCountsOnlyItsTypeAndRefusesNoUpdate(t *testing.T) {
	w := newWorld(t)
	w.must("tenant demo", "spec: {hostQuota: {small: 1}}")
	w.must("instance large", "spec: {hostType: large, template: noop}")
	w.must("instance a", "spec: {"+noop+"}")
	assert.Equal(t, []string{"spec.hostType QuotaExceeded"}, faults(w.apply("instance b", "spec: {"+noop+"}")))
	w.must("instance a", "spec: {"+noop+", runStrategy: Halted}")
}

func TestOnlyARaisedTriggerSetsARolloutsTargetAndTakesTheImageAsItNowIs(t *testing.T) {
	w := newWorld(t)
	apply := func(rollout string) api.InstancePoolSpec {
		return w.must("instancepool p", "spec: {"+onePool+"instance: {image: {name: os}}, "+rollout+"}").Object.(*api.InstancePool).Spec
	}
	w.must("image os", `spec: {url: "oci://r.example/a"}`)
	first := apply("rollout: {trigger: 1}")
	w.must("image os", `spec: {url: "oci://r.example/b"}`)
	assert.Equal(t, first, apply(""))
	assert.Equal(t, first, apply("rollout: {trigger: 1, target: forged}"))
	second := apply("rollout: {trigger: 2}")
	assert.Equal(t, "oci://r.example/b", second.Instance.Image.URL)
	assert.NotEqual(t, first.Rollout.Target, second.Rollout.Target)
}
