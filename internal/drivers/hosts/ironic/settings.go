package ironic

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	defaultTimeout     = time.Minute
	defaultConnections = 32
	// defaultCallbackTimeout leaves room for the self-test of a large server.
	defaultCallbackTimeout = 15 * time.Minute
)

// Settings say how to reach Ironic, and which of its nodes to use.
type Settings struct {
	// URL is Ironic's API, with or without /v1. With Cloud it overrides the catalog.
	URL string `json:"url,omitempty"`
	// Username turns on HTTP basic, with the password in PasswordFile or in the
	// environment variable that PasswordEnv names.
	Username     string `json:"username,omitempty"`
	PasswordFile string `json:"passwordFile,omitempty"`
	PasswordEnv  string `json:"passwordEnv,omitempty"`
	// Cloud names an entry of CloudsFile, or of the clouds.yaml in the usual places.
	Cloud      string `json:"cloud,omitempty"`
	CloudsFile string `json:"cloudsFile,omitempty"`
	// CAFile holds the PEM certificates to trust in place of the system's.
	CAFile string `json:"caFile,omitempty"`
	// Timeout bounds one request.
	Timeout        api.Duration `json:"timeout,omitzero"`
	MaxConnections int          `json:"maxConnections,omitempty"`
	Nodes          Filter       `json:"nodes,omitzero"`
	// NameSuffix, such as a domain, is left out of the names of new Hosts.
	NameSuffix string `json:"nameSuffix,omitempty"`
	// CallbackTimeout is how long a host that was booted for a deploy or a wipe
	// may stay on without word from the agent.
	CallbackTimeout api.Duration `json:"callbackTimeout,omitzero"`
	// CleanSteps run in each wipe, after the erase unless they name it themselves.
	CleanSteps []CleanStep `json:"cleanSteps,omitempty"`
	Accept     Accept      `json:"accept,omitzero"`
}

// Accept is the operator's consent to less than Metalbus promises.
type Accept struct {
	// UnprovenWipe leaves a wipe to CleanSteps alone or, without any, to Ironic's
	// automated cleaning, whatever that erases.
	UnprovenWipe bool `json:"unprovenWipe,omitempty"`
}

// CleanStep is one of Ironic's clean steps, such as factory_reset of the interface bios.
type CleanStep struct {
	Interface string         `json:"interface"`
	Step      string         `json:"step"`
	Args      map[string]any `json:"args,omitempty"`
}

func (s CleanStep) name() string { return s.Interface + "." + s.Step }

var (
	stepInterfaces = []string{"bios", "deploy", "firmware", "management", "power", "raid", "vendor"}
	// reservedSteps are dropped from a cleaning by Ironic, without a word.
	reservedSteps = []string{"power_on", "power_off", "reboot", "hold", "wait"}
)

// Filter selects the nodes that pass every test that is set. With none set it
// selects no node.
type Filter struct {
	All             bool     `json:"all,omitempty"`
	ResourceClasses []string `json:"resourceClasses,omitempty"`
	ConductorGroups []string `json:"conductorGroups,omitempty"`
	Owner           string   `json:"owner,omitempty"`
	// Extra lists values that the node's extra must have.
	Extra map[string]string `json:"extra,omitempty"`
	// Names lists nodes by name or UUID.
	Names []string `json:"names,omitempty"`
}

func (s Settings) validate() error {
	var problems config.Problems
	problems.Refuse(s.URL == "" && s.Cloud == "", "url: give Ironic's address, or name an entry of clouds.yaml in cloud")
	if s.URL != "" {
		problems.CheckURL(s.URL, "https://ironic.example:6385")
	}
	problems.Refuse(s.Username != "" && (s.PasswordFile == "") == (s.PasswordEnv == ""), "username: needs exactly one of passwordFile and passwordEnv")
	problems.Refuse(s.Username == "" && s.PasswordFile+s.PasswordEnv != "", "username: is needed with a password")
	problems.Refuse(s.Username != "" && s.Cloud != "", "username: cannot be combined with cloud")
	problems.Refuse(s.CloudsFile != "" && s.Cloud == "", "cloud: is needed with cloudsFile")
	problems.Refuse(s.Timeout < 0, "timeout: must not be negative")
	problems.Refuse(s.CallbackTimeout < 0, "callbackTimeout: must not be negative")
	for i, step := range s.CleanSteps {
		field := fmt.Sprintf("cleanSteps[%d]", i)
		problems.Refuse(!slices.Contains(stepInterfaces, step.Interface), field+".interface: must be one of "+strings.Join(stepInterfaces, ", "))
		problems.Refuse(step.Step == "", field+".step: name a step, such as factory_reset")
		problems.Refuse(slices.Contains(reservedSteps, step.Step), field+".step: Ironic would pass over "+step.Step+"; leave it out")
	}
	problems.Refuse(s.MaxConnections < 0, "maxConnections: must not be negative")
	problems.Refuse(s.Nodes.All && s.Nodes.narrows(), "nodes.all: cannot be combined with another filter")
	problems.Refuse(slices.Contains(s.Nodes.Names, ""), "nodes.names: holds an empty name")
	problems.Refuse(slices.Contains(s.Nodes.ResourceClasses, ""), "nodes.resourceClasses: holds an empty class")
	_, onStamp := s.Nodes.Extra[stampKey]
	problems.Refuse(onStamp, "nodes.extra: the key "+stampKey+" is where Metalbus stamps a node; choose another")
	return errors.Join(problems...)
}

func (f Filter) narrows() bool {
	return len(f.ResourceClasses)+len(f.ConductorGroups)+len(f.Owner)+len(f.Extra)+len(f.Names) > 0
}

// selector is a Filter that is ready for many nodes.
type selector struct {
	Filter
	names map[string]bool
}

func newSelector(f Filter) selector {
	s := selector{Filter: f, names: map[string]bool{}}
	for _, name := range f.Names {
		if isUUID(name) {
			name = strings.ToLower(name)
		}
		s.names[name] = true
	}
	return s
}

func (s selector) selects(n *node) bool {
	if !s.narrows() {
		return s.All
	}
	for key, want := range s.Extra {
		if got, ok := scalar(n.Extra[key]); !ok || got != want {
			return false
		}
	}
	// Ironic keeps conductor groups in lower case.
	inGroup := func(group string) bool { return strings.EqualFold(group, n.ConductorGroup) }
	return (len(s.ResourceClasses) == 0 || slices.Contains(s.ResourceClasses, n.ResourceClass)) &&
		(len(s.ConductorGroups) == 0 || slices.ContainsFunc(s.ConductorGroups, inGroup)) &&
		(s.Owner == "" || s.Owner == n.Owner) &&
		(len(s.names) == 0 || s.names[n.Name] || s.names[n.UUID])
}

// sees is also true for a stamped node that the filter no longer selects, so
// that it can still be wiped and released.
func (s selector) sees(n *node) bool { return s.selects(n) || n.stamp() != nil }
