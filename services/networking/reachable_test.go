package networking

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/pkg/api"
)

func TestAnExternalAddressThatNothingCanReachIsSaidUntilARuleAllowsIt(t *testing.T) {
	const condition = api.ConditionExternallyReachable
	w := newWorld(t)
	w.serveRequests()
	w.pool("public", "198.51.100.7/32")
	w.group("web")
	admit := func(cidr string) {
		respecify(w, "web", func(g *api.SecurityGroup) { g.Spec.Ingress = []api.Rule{{Protocol: "all", CIDR: cidr}} })
	}
	own := ready[*api.Subnet](w, "main").Spec.IPv4CIDR
	admit(own)
	create(w, "web", &api.Instance{Spec: api.InstanceSpec{AutoExternalIP: true, NetworkAttachments: []api.NetworkAttachment{on("main", "web")}}})
	w.assign("web", "web")
	w.boot("web")
	assert.Contains(t, because[*api.Instance](w, "web", condition, "NoIngressRule"), "198.51.100.7")

	for _, outside := range []string{"", "203.0.113.0/24", "0.0.0.0/0"} {
		admit(outside)
		await(w, "web", func(i *api.Instance) bool { return i.Status.Condition(condition).Status == "" })
		admit(own)
		because[*api.Instance](w, "web", condition, "NoIngressRule")
	}
}
