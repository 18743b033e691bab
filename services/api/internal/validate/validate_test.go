package validate

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"sigs.k8s.io/yaml"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/catalog"
)

var (
	now       = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	checksum  = strings.Repeat("ab", 32)
	image     = `image: {url: "http://images.example/a.qcow2", checksum: ` + checksum + `}`
	secretKey = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	publicKey = func() string {
		key, _ := ssh.NewPublicKey(secretKey.Public())
		return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
	}()
)

const (
	noop   = "hostType: small, template: noop"
	imaged = `hostType: small, image: {url: "oci://r.example/a"}`
)

type memoryVault map[string]string

func (memoryVault) Digest(data string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(data))) }

func (v memoryVault) Recall(digest string) (string, bool) {
	data, found := v[digest]
	return data, found
}

type limits struct {
	quota        int
	used, budget int64
	diskFull     bool
}

func (l *limits) Quota(*api.Tenant, api.Kind) int          { return l.quota }
func (l *limits) Storage(*api.Tenant) (used, budget int64) { return l.used, l.budget }
func (l *limits) DataBytes(string, string) int64           { return 0 }
func (l *limits) DiskFull() bool                           { return l.diskFull }

// world stores what the rules accept. It starts with some of each network kind.
type world struct {
	Rules
	t           testing.TB
	secretStore memoryVault
	now         time.Time
	operator    bool
}

func newWorld(t testing.TB) *world {
	w := &world{t: t, secretStore: memoryVault{}, now: now, Rules: Rules{
		Catalog: catalog.New(), Limits: &limits{quota: 10, budget: 1 << 30}, ImagePrefixes: []string{"*"},
		Managers: []fabric.Manager{{Name: "linux", Role: fabric.RoleFabric}, {Name: "ovn", Role: fabric.RoleK8s}},
	}}
	w.must("tenant demo", "spec: {}")
	w.must("networkclass main", "spec: {fabricManager: linux, default: true}")
	w.must("externalippool public", "spec: {cidrs: [192.0.2.0/24]}")
	w.must("virtualnetwork net", "spec: {ipv4CIDR: 10.0.0.0/16}")
	w.must("subnet front", "spec: {virtualNetwork: net, ipv4CIDR: 10.0.1.0/24}")
	w.must("securitygroup foreign", "spec: {virtualNetwork: elsewhere}")
	w.must("natgateway nat", "spec: {virtualNetwork: net, externalIP: out}")
	w.Catalog.Put(&api.Host{Header: api.Header{Metadata: api.Metadata{
		Tenant: api.Fleet, Name: "h1", UID: "uid-h1", Generation: 1, Labels: map[string]string{"metalbus.io/type": "big iron"},
	}}})
	w.Catalog.Put(&api.Hardware{Header: api.Header{Metadata: api.Metadata{Tenant: api.Fleet, Name: "h1", UID: "uid-h1", Labels: map[string]string{"a": "b"}}}})
	return w
}

// target reads "<kind> <name>".
func target(what string) Target {
	token, name, _ := strings.Cut(what, " ")
	kind, _ := api.LookupKind(token)
	if kind.Fleet {
		return Target{Tenant: api.Fleet, Kind: kind, Name: name}
	}
	return Target{Tenant: "demo", Kind: kind, Name: name}
}

// decide takes JSON as it is, and converts YAML.
func (w *world) decide(what, data string, deletion bool) Decision {
	w.t.Helper()
	body := []byte(data)
	if data != "" && !json.Valid(body) {
		var err error
		body, err = yaml.YAMLToJSON(body)
		require.NoError(w.t, err)
	}
	request := Request{Target: target(what), What: whatFor(deletion), Operator: w.operator, Data: body}
	decision := w.Decide(request, Facts{Stored: w.Catalog.Lookup(request.Key()), UID: "uid-" + request.Name, Now: w.now, SecretStore: w.secretStore})
	if decision.What != "" {
		// Through JSON, as the log stores it.
		stored := request.Kind.New()
		require.NoError(w.t, json.Unmarshal([]byte(encode(w.t, decision.Object)), stored))
		w.Catalog.Put(stored)
		for _, secret := range decision.Secrets {
			w.secretStore[w.secretStore.Digest(secret)] = secret
		}
	}
	return decision
}

func (w *world) apply(what, data string) Decision  { return w.decide(what, data, false) }
func (w *world) delete(what, data string) Decision { return w.decide(what, data, true) }

func (w *world) must(what, data string) Decision {
	w.t.Helper()
	decision := w.apply(what, data)
	require.Empty(w.t, decision.Problems)
	return decision
}

func (w *world) instance(name string) *api.Instance {
	return w.Catalog.Lookup(resource.KeyFor[*api.Instance]("demo", name)).(*api.Instance)
}

func encode(t testing.TB, value any) string {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

// faults lists a decision's problems as "<field> <code>".
func faults(d Decision) []string {
	all := []string{}
	for _, p := range d.Problems {
		all = append(all, p.Field+" "+string(p.Code))
	}
	return all
}

func split(list string) []string {
	if list == "" {
		return nil
	}
	return strings.Split(list, ", ")
}

func whatFor(deletion bool) events.What {
	if deletion {
		return events.DeletionRequested
	}
	return events.Requested
}
