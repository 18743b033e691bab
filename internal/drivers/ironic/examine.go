package ironic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/metalbus/metalbus/events"
)

const examined = "Ironic"

// Examine says what is wrong with Ironic's version, authentication and cleaning.
func (d *Driver) Examine(ctx context.Context) []events.Finding {
	findings := d.session.exposure()
	add := func(problem, advice string) {
		findings = append(findings, events.Finding{Subject: examined, Problem: problem, Advice: advice})
	}
	switch err := d.speaks(ctx, versionDeploy); {
	case errors.Is(err, errTooOld):
		add("its API is older than "+versionDeploy+", so no image can be written", "upgrade Ironic")
		return findings
	case refusesLogin(err):
		add("it refuses the login: "+err.Error(), "check username and the password, or cloud, in backend.settings, and that the user may manage nodes")
		return findings
	case err != nil:
		add(err.Error(), "check that it runs, and url and caFile in backend.settings")
		return findings
	}
	if errors.Is(d.speaks(ctx, versionHealth), errTooOld) {
		add("its API is older than "+versionHealth+", so it reports no hardware health", "upgrade Ironic, or do without health policies")
	}
	version, fields := d.nodeFields("provision_state,automated_clean")
	nodes, err := d.seenNodes(ctx, version, fields)
	if err != nil {
		add(err.Error(), "check that the user may list nodes")
		return findings
	}
	if len(nodes) == 0 {
		add("no node is Metalbus's to use", "enrol nodes, and select them in backend.settings.nodes")
	}
	for _, n := range nodes {
		findings = append(findings, n.cleaningFindings()...)
	}
	return findings
}

func (d *Driver) speaks(ctx context.Context, version string) error {
	var page struct{}
	return d.send(ctx, request{version: version, method: http.MethodGet, path: "nodes", query: url.Values{"fields": {"uuid"}, "limit": {"1"}}, reply: &page})
}

func refusesLogin(err error) bool {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status == http.StatusUnauthorized || r.status == http.StatusForbidden
	}
	return gophercloud.ResponseCodeIs(err, http.StatusUnauthorized)
}

// exposure judges the settings alone. What stays on loopback is not exposed.
func (s *session) exposure() []events.Finding {
	address, err := url.Parse(cmp.Or(s.endpoint, s.auth.IdentityEndpoint))
	switch {
	case err != nil || address.Hostname() == "localhost" || net.ParseIP(address.Hostname()).IsLoopback():
		return nil
	case s.auth.Username == "" && s.auth.IdentityEndpoint == "":
		return []events.Finding{{
			Subject: examined, Problem: "it is used without authentication, so whoever reaches it can wipe any host",
			Advice: "set Ironic's auth_strategy to http_basic or keystone, and give backend.settings a username or a cloud",
		}}
	case address.Scheme == "http":
		return []events.Finding{{
			Subject: examined, Problem: "credentials and tenants' user data travel to it unencrypted", Advice: "serve it with TLS, and use an https URL",
		}}
	}
	return nil
}

// cleaningFindings leaves out stamped nodes, whose Host says what is wrong.
func (n *node) cleaningFindings() []events.Finding {
	f := events.Finding{Subject: "Ironic node " + cmp.Or(n.Name, n.UUID)}
	run := func(verbs ...string) string {
		for i, verb := range verbs {
			verbs[i] = fmt.Sprintf("`baremetal node %s %s`", verb, n.UUID)
		}
		return strings.Join(verbs, ", ")
	}
	switch {
	case n.stamp() != nil:
		return nil
	case n.State == stateCleanFailed:
		f.Problem, f.Advice = "its cleaning failed, so it is not used", "mend what its last_error says; then "+run("maintenance unset", "manage", "provide")
	case n.AutomatedClean != nil && !*n.AutomatedClean:
		f.Problem = "automated cleaning is off for it, so its first tenant may find what was on its disks"
		f.Advice = run("set --automated-clean", "manage", "provide")
	default:
		return nil
	}
	return []events.Finding{f}
}
