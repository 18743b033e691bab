package ironic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/metalbus/metalbus/events"
)

const examined = "Ironic"

// Examine says what is wrong with Ironic's version, its authentication and its
// free nodes. It makes a few small calls and one list.
func (d *Driver) Examine(ctx context.Context, namedRoots map[string]bool) (findings []events.Finding) {
	add := func(reason string, severity events.Severity, problem, advice string) []events.Finding {
		findings = append(findings, events.Finding{Subject: examined, Reason: reason, Severity: severity, Problem: problem, Advice: advice})
		return findings
	}
	const critical, warning = events.SeverityCritical, events.SeverityWarning
	switch err := d.speaks(ctx, versionDeploy); {
	case errors.Is(err, errTooOld):
		return add("IronicTooOld", critical, "its API is older than "+versionDeploy+", so no image can be written", "upgrade Ironic")
	case refusesLogin(err):
		return add("LoginRefused", critical, "it refuses the login: "+err.Error(), "check username and the password, or cloud, in backend.settings, and that the user may manage nodes")
	case err != nil:
		return add("BackendUnreachable", critical, err.Error(), "check that it runs, and url and caFile in backend.settings")
	}
	if errors.Is(d.speaks(ctx, versionHealth), errTooOld) {
		add("NoHardwareHealth", warning, "its API is older than "+versionHealth+", so it reports no hardware health", "upgrade Ironic, or do without health policies")
	}
	nodes, err := d.seenNodes(ctx, "driver,deploy_interface,properties,inspection_finished_at,provision_state,automated_clean")
	if err != nil {
		return add("BackendUnreachable", critical, err.Error(), "check that the user may list nodes")
	}
	if len(nodes) == 0 {
		add("NoNodes", warning, "no node is Metalbus's to use", "enrol nodes, and select them in backend.settings.nodes")
	}
	// An agent must reach the API, so real hosts can too, whatever address we use.
	realHosts := slices.ContainsFunc(nodes, func(n *node) bool { return n.Driver != "fake-hardware" })
	if (realHosts || !d.session.onLoopback()) && d.session.servesAnyone(ctx) {
		add("IronicUnauthenticated", critical, "it asks for no authentication, so a tenant's system that starts on the provisioning network can read, power and wipe any host",
			"set Ironic's auth_strategy to http_basic or keystone, and give backend.settings a username or a cloud")
	} else if d.session.unencrypted() {
		add("IronicUnencrypted", warning, "credentials and tenants' user data travel to it unencrypted", "serve it with TLS, and use an https URL")
	}
	var blind []string
	for _, n := range nodes {
		findings = append(findings, n.cleaningFindings()...)
		if !n.fake() && !filled(n.Properties[rootDeviceKey]) && n.InspectedAt == "" && !namedRoots[n.UUID] {
			blind = append(blind, cmp.Or(n.Name, n.UUID))
		}
	}
	if len(blind) > 0 {
		add("RootDiskUnknown", warning,
			fmt.Sprintf("nodes that were never inspected and have no root device hint cannot be reinstalled: %s (%d in all)", strings.Join(blind[:min(len(blind), 5)], ", "), len(blind)),
			"give each Host a rootDevice with a serial, or its node a hint with `baremetal node set NODE --property root_device='{\"serial\": \"…\"}'`, or inspect it while it is free")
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

func (s *session) address() *url.URL {
	address, err := url.Parse(cmp.Or(s.endpoint, s.auth.IdentityEndpoint))
	if err != nil {
		return &url.URL{}
	}
	return address
}

func (s *session) onLoopback() bool {
	host := s.address().Hostname()
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

func (s *session) unencrypted() bool { return s.address().Scheme == "http" && !s.onLoopback() }

// servesAnyone asks without credentials: an Ironic with noauth ignores any that we send.
func (s *session) servesAnyone(ctx context.Context) bool {
	client, err := s.at(ctx, versionPower)
	if err != nil {
		return false
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, client.ServiceURL("nodes")+"?limit=1", nil)
	if err != nil {
		return false
	}
	response, err := s.http.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// cleaningFindings leaves out stamped nodes, whose Host says what is wrong.
func (n *node) cleaningFindings() []events.Finding {
	f := events.Finding{Subject: "Ironic node " + cmp.Or(n.Name, n.UUID), Severity: events.SeverityWarning}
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
		f.Reason = "NodeCleaningFailed"
		f.Problem, f.Advice = "its cleaning failed, so it is not used", "mend what its last_error says; then "+run("maintenance unset", "manage", "provide")
	case n.skipsCleaning():
		f.Reason = "NodeCleaningOff"
		f.Problem = "automated cleaning is off for it, so its first tenant may find what was on its disks"
		f.Advice = run("set --automated-clean", "manage", "provide")
	default:
		return nil
	}
	return []events.Finding{f}
}
