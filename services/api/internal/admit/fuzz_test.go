package admit

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/envelope"
	"github.com/metalbus/metalbus/services/api/internal/problem"
)

// password is in the seeds wherever a secret may be. With its blank it is no
// plain word, so no error may show it.
const password = "hunter2 pass"

// fuzzed has a valid request for each kind.
var fuzzed = map[string]string{
	"instance": `{metadata: {labels: {a/b: c}, annotations: {d: e, f: null}}, spec: {hostType: small, ` + image + `, sshKeys: [` + publicKey + ` me],
		userData: ` + password + `, networkData: '{"a": "` + password + `"}', expiresAt: "2031-01-01T00:00:00+01:00", restartTrigger: 1, hostSelector: {a: b},
		networkAttachments: [{subnet: front, interface: a, primary: true, address: 10.0.1.9}, {subnet: default, interface: b, securityGroups: [g]}]}}`,
	"instancepool":         `spec: {hostSets: [{hostType: a, replicas: 2}], instance: {template: noop, templateParameters: {a: b}, userDataSecret: {name: s, key: k}, deletionProtection: true}}`,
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

func FuzzRequestData(f *testing.F) {
	for i, kind := range api.Kinds() {
		data, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(fuzzed[kind.Token()], "\t", " ")))
		require.NoError(f, err)
		require.Empty(f, newWorld(f).apply(kind.Token()+" h1", string(data)).Problems, kind.Name)
		f.Add(uint8(i), false, data)
	}
	f.Add(uint8(0), true, []byte(`{"force": true, "metadata": {"uid": "u", "generation": 1}}`))
	f.Add(uint8(0), false, []byte(`{"`+password+`": 1, "spec": {"runStrategy": "`+password+`", "expiresAt": "`+password+`", "sshKeys": [null, "`+password+`"]}, "spec": 1}`))

	// Decide changes neither the catalog nor the vault, so one world serves all.
	w := newWorld(f)
	f.Fuzz(func(t *testing.T, kind uint8, deletion bool, data []byte) {
		aim := target(api.Kinds()[int(kind)%len(api.Kinds())].Token() + " h1")
		decide := func(data string, stored api.Object) Decision {
			return w.Decide(Request{Target: aim, Delete: deletion, Data: []byte(data)}, Facts{Stored: stored, UID: "uid-h1", Now: now, Vault: w.vault})
		}
		first := decide(string(data), w.Catalog.Lookup(aim.Key()))
		require.Equal(t, first, decide(string(data), w.Catalog.Lookup(aim.Key())), "one request has one verdict")
		if len(first.Problems) > 0 {
			requireFitToShow(t, first.Problems)
			for _, p := range first.Problems {
				require.NotEmpty(t, p.Field, p.Message)
			}
			return
		}

		require.True(t, json.Valid(data))
		text, stored := encode(t, first.Object), aim.Kind.New()
		require.NoError(t, json.Unmarshal([]byte(text), stored))
		meta := stored.Head().Metadata
		require.Equal(t, []any{aim.Tenant, aim.Name, "uid-h1", (*api.OwnerRef)(nil), (*api.Deletion)(nil)}, []any{meta.Tenant, meta.Name, meta.UID, meta.Owner, meta.Deletion})
		require.Empty(t, secretsIn(stored))
		again := decide(text, stored)
		require.Empty(t, again.Problems, "what was stored can be sent back: %s", text)
		require.Equal(t, events.ResultUnchanged, again.Result, text)
	})
}

func secretsIn(o api.Object) any {
	switch o := o.(type) {
	case *api.Instance:
		return o.Spec.UserData + o.Spec.NetworkData
	case *api.InstancePool:
		return o.Spec.Instance.UserData + o.Spec.Instance.NetworkData
	case *api.Secret:
		return o.Spec.Data
	}
	return nil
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
