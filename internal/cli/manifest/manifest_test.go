package manifest_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/manifest"
)

func folder(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	return dir
}

func named(name string) string { return "kind: Subnet\nmetadata: {name: " + name + "}\n" }

func TestFolderGivesItsManifestsInOrderOfName(t *testing.T) {
	dir := folder(t, map[string]string{
		"b.YML": named("b"), "a.yaml": named("a"), "c.json": `{"kind": "Subnet", "metadata": {"name": "c"}}`,
		"blank.yaml": "# later\n", "._a.yaml": "\x00", "README.md": "# no: [", "sub/d.yaml": named("d"),
	})
	documents, err := manifest.Load([]string{dir, manifest.Stdin}, strings.NewReader(named("e")))
	require.NoError(t, err)
	var names []string
	for _, d := range documents {
		names = append(names, d.Name)
	}
	assert.Equal(t, []string{"a", "b", "c", "e"}, names)
}

func TestEveryBadFileIsReportedAndNoDocumentIsGiven(t *testing.T) {
	dir := folder(t, map[string]string{"a.yaml": named("a"), "b.yaml": "[", "c.yaml": "kind: Subnet"})
	documents, err := manifest.Load([]string{dir, filepath.Join(dir, "absent.yaml"), t.TempDir()}, nil)
	assert.Empty(t, documents)
	for _, want := range []string{"b.yaml: document 1", "c.yaml: document 1", "absent.yaml", "no .yaml, .yml or .json file"} {
		assert.ErrorContains(t, err, want)
	}
}

func TestTwoVersionsOfOneResourceAreRefused(t *testing.T) {
	_, err := manifest.Load([]string{manifest.Stdin}, strings.NewReader(named("a")+"---\n"+named("a")))
	require.NoError(t, err)
	_, err = manifest.Load([]string{manifest.Stdin}, strings.NewReader(named("a")+"---\n"+named("a")+"spec: {dhcp: false}"))
	assert.EqualError(t, err, `stdin: document 2, line 4: subnet "a" is also given, differently, in stdin: document 1, line 1`)
}
