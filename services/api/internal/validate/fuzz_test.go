package validate

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/document"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/envelope"
)

// password is in the seeds wherever a secret may be. With its blank it is no
// plain word, so no error may show it.
const password = "hunter2 pass"

// fuzzed has valid requests that reach more rules than their kinds' examples.
var fuzzed = map[string]string{
	"instance": `{metadata: {labels: {a/b: c}, annotations: {d: e, f: null}}, spec: {hostType: small, ` + image + `, sshKeys: [` + publicKey + ` me],
		userData: ` + password + `, networkData: '{"links": [], "a": "` + password + `"}', expiresAt: "2031-01-01T00:00:00+01:00", restartTrigger: 1, hostSelector: {a: b},
		networkAttachments: [{subnet: front, interface: a, primary: true, address: 10.0.1.9}, {subnet: default, interface: b, securityGroups: [g]}]}}`,
	"instancepool":         `spec: {hostSets: [{hostType: a, replicas: 2}], instance: {` + image + `, userDataSecret: {name: s, key: k}, deletionProtection: true}}`,
	"secret":               `spec: {data: {a: ` + password + `, b: ""}}`,
	"virtualnetwork":       `{apiVersion: metalbus.io/v1, kind: VirtualNetwork, spec: {ipv4CIDR: 10.9.0.0/16, networkClass: main}, status: {phase: Ready}}`,
	"subnet":               `spec: {virtualNetwork: net, ipv4CIDR: 10.0.2.0/24, dhcp: false, dnsServers: [10.0.0.53]}`,
	"securitygroup":        `spec: {virtualNetwork: net, ingress: [{protocol: tcp, portFrom: 1, portTo: 2, cidr: 10.0.0.0/8}], egress: [{protocol: all}]}`,
	"externalip":           `spec: {pool: public}`,
	"externalipattachment": `spec: {externalIP: a, endpoint: {subnet: front, address: 10.0.1.9}}`,
	"natgateway":           `spec: {virtualNetwork: other, externalIP: a}`,
	"host":                 `{metadata: {uid: uid-h1, labels: {rack: a}}, spec: {cordoned: true, recoverTrigger: 1}}`,
	"tenant":               `spec: {quota: {Instance: 3}, revokeTrigger: 1}`,
	"networkclass":         `spec: {fabricManager: linux, k8sManager: ovn, attachBeforeImaging: true}`,
	"externalippool":       `spec: {cidrs: [198.51.100.0/24, 203.0.113.7/32]}`,
	"healthpolicy":         `spec: {strategy: reboot, maxUnhealthy: 10%, retryLimit: 2, timeout: 5m, selector: {a: b}, unhealthyConditions: [{type: Ready, status: "False", timeout: 1s}]}`,
}

func requireFitToShow(t *testing.T, problems problem.List) {
	require.LessOrEqual(t, len(problems), problem.Most)
	for _, p := range problems {
		text := p.Field + " " + p.Message
		require.True(t, p.Code != "" && p.Message != "" && len(text) < 2048, text)
		require.True(t, utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl), "%q", text)
		require.NotContains(t, text, password)
	}
}

// The modes of a fuzzed request.
const (
	creates = iota
	updates
	deletes
	modes
)

// trial is a kind's valid request, and the resource that it makes.
type trial struct {
	*world
	aim    Target
	data   []byte
	stored api.Object
}

func newTrials(f *testing.F) (trials []trial) {
	// Decide changes neither the catalog nor the secret store, so one world serves all.
	w := newWorld(f)
	for _, kind := range api.Kinds() {
		data, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(cmp.Or(fuzzed[kind.Token()], "spec: "+kinds.Of(kind).Example), "\t", " ")))
		require.NoError(f, err)
		r := trial{world: w, aim: target(kind.Token() + " h1"), data: data, stored: kind.New()}
		made := r.judge(string(data), false, w.Catalog.Lookup(r.aim.Key()))
		require.Empty(f, made.Problems, kind.Name)
		require.NoError(f, json.Unmarshal([]byte(encode(f, made.Object)), r.stored))
		trials = append(trials, r)
	}
	return trials
}

func (r trial) judge(data string, deletion bool, stored api.Object) Decision {
	return r.Decide(Request{Target: r.aim, What: whatFor(deletion), Data: []byte(data)}, Facts{Stored: stored, UID: "uid-h1", Now: now, SecretStore: r.secretStore})
}

func FuzzRequestData(f *testing.F) {
	trials := newTrials(f)
	for i, r := range trials {
		f.Add(uint8(i), uint8(creates), r.data)
	}
	f.Add(uint8(0), uint8(deletes), []byte(`{"force": false, "metadata": {"uid": "uid-h1", "generation": 1}}`))
	f.Add(uint8(0), uint8(updates), []byte(`{"`+password+`": 1, "spec": {"runStrategy": "`+password+`", "expiresAt": "`+password+`", "sshKeys": [null, "`+password+`"]}, "spec": 1}`))
	f.Fuzz(func(t *testing.T, kind, mode uint8, data []byte) {
		trials[int(kind)%len(trials)].try(t, mode%modes, string(data))
	})
}

// FuzzRequestField replaces one value of a valid request, and so reaches the
// rules more often than a change to the text, which mostly spoils the JSON.
func FuzzRequestField(f *testing.F) {
	trials := newTrials(f)
	for i, value := range []string{`null`, `""`, `0`, `-1`, `1e400`, `9223372036854775807`, `true`, `[]`, `[null]`, `{}`, `{"": ""}`, `"\ud800\n"`, `0.0.0.0/0`, password} {
		f.Add(uint8(i), uint8(i), uint8(i), value)
	}
	f.Fuzz(func(t *testing.T, kind, mode, place uint8, value string) {
		r := trials[int(kind)%len(trials)]
		var request, replacement any = nil, value
		if json.Valid([]byte(value)) {
			replacement = json.RawMessage(value)
		}
		require.NoError(t, json.Unmarshal(r.data, &request))
		places := setters(request)
		places[int(place)%len(places)](replacement)
		r.try(t, mode%deletes, encode(t, request))
	})
}

// setters has one for each value inside parent.
func setters(parent any) (all []func(any)) {
	switch parent := parent.(type) {
	case []any:
		for i, item := range parent {
			all = append(append(all, func(value any) { parent[i] = value }), setters(item)...)
		}
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(parent)) {
			all = append(append(all, func(value any) { parent[name] = value }), setters(parent[name])...)
		}
	}
	return all
}

func (r trial) try(t *testing.T, mode uint8, data string) {
	before := r.stored
	if mode == creates {
		before = r.Catalog.Lookup(r.aim.Key())
	}
	was := encode(t, before)
	first := r.judge(data, mode == deletes, before)
	require.Equal(t, first, r.judge(data, mode == deletes, before), "one request has one verdict")
	require.Equal(t, was, encode(t, before), "the view's copy is not changed")
	if len(first.Problems) > 0 {
		requireFitToShow(t, first.Problems)
		for _, p := range first.Problems {
			require.NotEmpty(t, p.Field, p.Message)
		}
		return
	}

	text, stored := encode(t, first.Object), r.aim.Kind.New()
	require.NoError(t, json.Unmarshal([]byte(text), stored))
	meta := stored.Head().Metadata
	if reservation, ok := stored.(*api.Reservation); ok {
		require.Equal(t, reservation.Spec.Tenant, meta.Owner.Name)
		meta.Owner = nil
	}
	require.Equal(t, []any{r.aim.Tenant, r.aim.Name, "uid-h1", (*api.OwnerRef)(nil)}, []any{meta.Tenant, meta.Name, meta.UID, meta.Owner})
	require.Equal(t, []bool{mode == deletes, false}, []bool{resource.Deleting(stored), resource.Forced(stored)})
	for _, path := range kinds.For(stored).SecretFields {
		require.Nil(t, valueAt(t, text, path), "%s is in the event", path)
	}
	if mode == deletes {
		return
	}
	for _, again := range []string{text, withoutPreconditions(t, data)} {
		decision := r.judge(again, false, stored)
		require.Empty(t, decision.Problems, "a request can be repeated, and what it stored sent back: %s", again)
		require.Equal(t, events.ResultUnchanged, decision.Result, again)
	}
}

func withoutPreconditions(t *testing.T, data string) string {
	var problems problem.List
	given := document.Parse("data", []byte(data), &problems)
	delete(given.Object("metadata"), "generation")
	return encode(t, given)
}

func valueAt(t *testing.T, text, path string) (value any) {
	require.NoError(t, json.Unmarshal([]byte(text), &value))
	for name := range strings.SplitSeq(path, ".") {
		parent, _ := value.(map[string]any)
		value = parent[name]
	}
	return value
}

// FuzzRequestEnvelope takes its header as lines of "name: value".
func FuzzRequestEnvelope(f *testing.F) {
	const head = `{"specversion": "1.0", "id": "1", "source": "s", "type": "t", "time": "2030-01-01T00:00:00Z", "subject": "a", "dataschema": "urn:a", "x": 1, `
	const data = `{"spec": {"userData": "` + password + `"}}`
	f.Add("", []byte("\ufeff"+head+`"data": `+data+"}\r\n"))
	f.Add("Content-Type: application/cloudevents+json\nce-id: 2", []byte(head+`"data_base64": "`+base64.StdEncoding.EncodeToString([]byte(data))+`"}`))
	f.Add("ce-specversion: 1.0\nCe-Id: 1\nce-source: s\nce-type: t\nContent-Type: application/json\ntraceparent: 00-"+checksum[:32]+"-"+checksum[:16]+"-01", []byte(data))
	f.Add("", []byte(`{"`+password+`": [], "time": "`+password+`", "id": null, "id": 1, "data": {"cut`))

	f.Fuzz(func(t *testing.T, lines string, body []byte) {
		header := map[string][]string{}
		for line := range strings.SplitSeq(lines, "\n") {
			name, value, _ := strings.Cut(line, ": ")
			header[name] = append(header[name], value)
		}
		opened := envelope.Open(header, body)
		require.Equal(t, opened, envelope.Open(header, body), "one request has one verdict")
		if requireFitToShow(t, opened.Problems); len(opened.Problems) > 0 {
			return
		}
		for _, attribute := range []string{opened.ID, opened.Source, opened.Type} {
			require.NotEmpty(t, strings.TrimSpace(attribute))
			require.Equal(t, attribute, envelope.Echo(attribute), "an outcome can name the request")
		}
		event := map[string]any{"specversion": "1.0", "id": opened.ID, "source": opened.Source, "type": opened.Type, "traceparent": opened.TraceParent, "data_base64": opened.Data}
		if opened.Subject != "" {
			event["subject"] = opened.Subject
		}
		again := envelope.Open(nil, []byte(encode(t, event)))
		require.Equal(t, string(opened.Data), string(again.Data))
		again.Data = opened.Data
		require.Equal(t, opened, again, "it means the same in structured mode")
	})
}
