package manifest_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/manifest"
)

const head = "kind: Instance\nmetadata: {name: a}\n"

func read(t *testing.T, text string) []manifest.Document {
	t.Helper()
	documents, err := manifest.Read("f.yaml", strings.NewReader(text))
	require.NoError(t, err)
	return documents
}

func TestUnquotedValuesLoseNothing(t *testing.T) {
	digits := strings.Repeat("0123456789", 6) + "0123"
	for spec, want := range map[string]string{
		"{image: {checksum: " + digits + "}}":                            `{"image":{"checksum":"` + digits + `"}}`,
		"{image: {checksum: 12e4}}":                                      `{"image":{"checksum":"12e4"}}`,
		"{hostSelector: {on: no, 1: true, v: 1.10, m: 0x1F}}":            `{"hostSelector":{"1":"true","m":"0x1F","on":"no","v":"1.10"}}`,
		"{hostType: 2026-01-02, sshKeys: [007]}":                         `{"hostType":"2026-01-02","sshKeys":["007"]}`,
		"{expiresAt: 2030-01-02T03:04:05.123456789+01:00}":               `{"expiresAt":"2030-01-02T03:04:05.123456789+01:00"}`,
		"{restartTrigger: 9007199254740993}":                             `{"restartTrigger":9007199254740993}`,
		"{restartTrigger: 022, reinstallTrigger: +0}":                    `{"reinstallTrigger":0,"restartTrigger":22}`,
		"{restartTrigger: '1', allowReplace: 'yes'}":                     `{"allowReplace":"yes","restartTrigger":"1"}`,
		"{autoExternalIP: yes, deletionProtection: Off}":                 `{"autoExternalIP":true,"deletionProtection":false}`,
		"{allowReplace: 1, userData: ~}":                                 `{"allowReplace":1,"userData":null}`,
		"{odd: [no, true, .inf, 123456789012345678901234567]}":           `{"odd":["no",true,".inf",123456789012345678901234567]}`,
		"{odd: &v 010, hostType: *v}":                                    `{"hostType":"010","odd":10}`,
		"{hostType: b, <<: [{hostType: c, template: 1}, {template: 2}]}": `{"hostType":"b","template":"1"}`,
	} {
		assert.Equal(t, `{"kind":"Instance","metadata":{"name":"a"},"spec":`+want+"}", string(read(t, head+"spec: "+spec)[0].JSON))
	}
}

func TestFieldsOfEveryKindAreReadByTheirType(t *testing.T) {
	d := read(t, "kind: healthpolicy\nmetadata: {name: 123}\nspec: {maxUnhealthy: 3, unhealthyConditions: [{status: False, timeout: 5m}]}")[0]
	assert.Equal(t, "123", d.Name)
	assert.Contains(t, string(d.JSON), `{"maxUnhealthy":3,"unhealthyConditions":[{"status":"False","timeout":"5m"}]}`)
}

func TestJSONMayBeAnArrayOrOneValueAfterAnother(t *testing.T) {
	const a = `{"kind": "Instance", "metadata": {"name": "a"}, "spec": {"userData": "\ud83d\ude00 \/ ` + "\u0085" + `"}}`
	const b = `{"kind": "Subnet", "metadata": {"name": "b", "tenant": "acme", "uid": "u"}}`
	for _, text := range []string{"[" + a + ",\n\t" + b + "]", a + "\r\n" + b} {
		documents := read(t, text)
		require.Len(t, documents, 2)
		assert.Contains(t, string(documents[0].JSON), "😀 / \u0085")
		assert.Equal(t, "f.yaml: document 2, line 2", documents[1].Place.String())
		assert.Equal(t, []string{"Subnet", "b", "acme", "u"}, []string{documents[1].Kind.Name, documents[1].Name, documents[1].Tenant, documents[1].UID})
	}
	assert.Len(t, read(t, b+"\n---\n"+b), 2)
	assert.Empty(t, read(t, "[]\n"))
}

func TestErrorsNameThePlaceAndQuoteNoValue(t *testing.T) {
	const first = head + "---\n"
	for text, want := range map[string]string{
		first + head + "spec:\n  SECRET: 1\n  SECRET: 2":    "document 2, line 8: duplicate key, first set on line 7",
		"{\"kind\": \"SECRET\",\n\"kind\": \"SECRET\"}":     "document 1, line 2: duplicate key",
		first + head + "spec:\n  userData: *SECRET":         "document 2, line 7: not valid YAML or JSON: an alias has no anchor",
		first + head + "spec:\n  userData: a: SECRET":       "document 2, line 7: not valid YAML or JSON",
		head + "spec:\n\tuserData: SECRET":                  "line 4: not valid YAML or JSON: found character that cannot start any token: indent with spaces",
		head + "spec: {userData: !SECRET x}":                "line 3: this YAML tag is not supported",
		head + "spec: {userData: {{SECRET}}}":               "line 3: a key must be plain text",
		head + "spec: {<<: SECRET}":                         "line 3: << takes a mapping",
		head + "spec: &s {a: *s}":                           "line 3: nested more than 64 deep",
		head + "spec: {userData: SECRET\xfc}":               "line 3: not UTF-8 text",
		"k\x00i\x00n\x00d\x00":                              "line 1: not UTF-8 text",
		head + "spec: SECRET\x1b":                           "line 3: not valid YAML or JSON: control characters",
		"kind:\u00a0Instance\nspec: SECRET":                 "line 1 has a no-break space",
		"```yaml\nSECRET":                                   "document 1, line 1: not valid YAML",
		"SECRET":                                            "document 1, line 1: not a resource",
		"metadata: {name: a}":                               "kind: required: one of Instance,",
		"kind: Instanse":                                    `kind: "Instanse" is no kind (there are: Instance,`,
		first + "kind: Instance\nspec: {userData: SECRET}":  "document 2, line 4: metadata.name: required",
		"# SECRET\n---\n":                                   "holds no resource",
		head + "spec: " + strings.Repeat("SECRET", 100_000): "line 3: the resource is larger than 512 KiB",
	} {
		documents, err := manifest.Read("f.yaml", strings.NewReader(text))
		require.ErrorContains(t, err, want)
		assert.True(t, strings.HasPrefix(err.Error(), "f.yaml: "), err)
		assert.NotContains(t, err.Error(), "SECRET")
		assert.Empty(t, documents)
	}
}

func TestAliasBombsAreRefused(t *testing.T) {
	for _, level := range []string{"a%d: &a%[1]d [%s]\n", "a%d: &a%[1]d {<<: [%s]}\n"} {
		bomb := head + "a0: &a0 {}\n"
		for i := 1; i < 20; i++ {
			bomb += fmt.Sprintf(level, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
		}
		_, err := manifest.Read("f.yaml", strings.NewReader(bomb))
		assert.ErrorContains(t, err, "20,000 keys and values, with any aliases expanded")
	}
	spread := "- &a {kind: Instance, metadata: {name: a}, spec: " + strings.Repeat("x", 400_000) + "}\n" + strings.Repeat("- *a\n", 10_000)
	_, err := manifest.Read("f.yaml", strings.NewReader(spread))
	assert.ErrorContains(t, err, "aliases make the file more than 4 MiB larger")
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestEndlessInputIsRefused(t *testing.T) {
	_, err := manifest.Read("stdin", io.MultiReader(strings.NewReader(head), endless{}))
	assert.ErrorContains(t, err, "stdin: larger than 64 MiB")
}
