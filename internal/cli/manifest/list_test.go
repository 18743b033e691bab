package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/manifest"
)

func namesIn(t *testing.T, documents []manifest.Document, err error) (names []string) {
	t.Helper()
	require.NoError(t, err)
	for _, d := range documents {
		names = append(names, d.Kind.Token()+"/"+d.Name)
	}
	return names
}

func TestEveryFormOfListGivesItsItems(t *testing.T) {
	const a, b = `{"kind": "Subnet", "metadata": {"name": "a"}}`, `{"kind": "Subnet", "metadata": {"name": "b"}}`
	for form, text := range map[string]string{
		"JSON List":      `{"apiVersion": "v1", "items": [` + a + `,` + b + `], "kind": "List", "metadata": {"resourceVersion": ""}}`,
		"YAML List":      "apiVersion: v1\nitems:\n- " + a + "\n- " + b + "\nkind: List\n",
		"of one kind":    `{"items": [{"metadata": {"name": "a"}}, ` + b + `], "kind": "SubnetList"}`,
		"nested":         `{"kind": "List", "items": [{"kind": "List", "items": [` + a + `]}, ` + b + `]}`,
		"from HTTP":      `{"items": [` + a + `,` + b + `], "cursor": "c"}`,
		"a JSON stream":  a + "\n" + `{"kind": "List", "items": []}{"kind": "List", "items": [` + b + `]}`,
		"JSON documents": a + "\n---\n" + `{"kind": "List", "items": null}` + "\n---\n" + b,
	} {
		documents, err := manifest.Read("f", strings.NewReader(text))
		assert.Equal(t, []string{"subnet/a", "subnet/b"}, namesIn(t, documents, err), form)
	}
	for text, want := range map[string]string{
		"kind: List\nitem: []": "needs the key items", "kind: List\nitems: []\nitems: []": "once", "kind: List\nitems: a": "must be a list",
		"kind: List\nitems:\n- metadata: {name: a}": "line 3: kind: required",
	} {
		_, err := manifest.Read("f", strings.NewReader(text))
		assert.ErrorContains(t, err, want)
	}
}

func TestEachItemOfAJSONListHasTheLimitsOfOneResource(t *testing.T) {
	var items []string
	for i := range 4000 {
		items = append(items, fmt.Sprintf(`{"metadata": {"name": "s-%d"}, "spec": {"dhcp": true}}`, i))
	}
	documents, err := manifest.Read("f", strings.NewReader(`{"kind": "SubnetList", "items": [`+strings.Join(items, ",")+`]}`))
	assert.Len(t, namesIn(t, documents, err), 4000)
	_, err = manifest.Read("f", strings.NewReader(`{"kind": "List", "items": [{"a": [`+strings.Repeat("1,", 20_000)+`1]}]}`))
	assert.ErrorContains(t, err, "more than 20,000")
}

func TestWhatKubernetesRecordsIsDroppedAndANamespaceIsTheTenant(t *testing.T) {
	documents, err := manifest.Read("f", strings.NewReader(`
kind: Subnet
metadata:
  name: a
  namespace: acme
  creationTimestamp: null
  resourceVersion: "12"
  managedFields: [{manager: kubectl}]
  annotations: {kubectl.kubernetes.io/last-applied-configuration: hush, note: kept}
`))
	require.NoError(t, err)
	assert.Equal(t, "acme", documents[0].Tenant)
	assert.JSONEq(t, `{"kind": "Subnet", "metadata": {"name": "a", "tenant": "acme", "annotations": {"note": "kept"}}}`, string(documents[0].JSON))
	_, err = manifest.Read("f", strings.NewReader("{kind: Subnet, metadata: {name: a, namespace: acme, tenant: demo}}"))
	assert.ErrorContains(t, err, "metadata.namespace")
}

func TestRecursiveLoadReadsSubfoldersButNoHiddenOne(t *testing.T) {
	dir := folder(t, map[string]string{"a/b/c.yaml": named("c"), "d.yaml": named("d"), ".git/e.yaml": named("e"), "docs/README.md": "["})
	documents, err := manifest.LoadRecursively([]string{dir}, nil)
	assert.Equal(t, []string{"subnet/c", "subnet/d"}, namesIn(t, documents, err))
}
