package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/metalbus/metalbus/internal/cli/manifest"
	"github.com/metalbus/metalbus/internal/testkit/eventcheck"
)

func savedInOtherWays(t *testing.T, text string) map[string]string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	little, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	require.NoError(t, err)
	big, err := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	return map[string]string{
		"CRLF": crlf, "BOM": "\ufeff" + crlf, "UTF-16LE": little, "UTF-16BE": big,
		"blank documents":   "---\n---\n# nothing\n---\n" + text + "---\n\n...\n",
		"non-ASCII comment": "# größe 日本語 😀\n" + text,
		"joined with cat":   "\ufeff" + strings.ReplaceAll(text, "\n---\n", "\n---\n\ufeff"),
		"no final newline":  strings.TrimSuffix(text, "\n"),
	}
}

func TestExamplesPassTheDryRunHoweverTheyAreSaved(t *testing.T) {
	_, _, operator := newConsoles(t)
	top, _ := filepath.Glob("../../examples/*.yaml")
	nested, _ := filepath.Glob("../../examples/*/*.yaml")
	require.NotEmpty(t, top)
	require.NotEmpty(t, nested)
	for _, path := range append(top, nested...) {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		want, err := manifest.Load([]string{path}, nil)
		require.NoError(t, err)
		for _, d := range want {
			assert.NoError(t, eventcheck.Against("kinds/"+d.Kind.Token()+".json", d.JSON), d.Place)
		}
		for way, saved := range savedInOtherWays(t, string(text)) {
			got, err := manifest.Read(path, strings.NewReader(saved))
			require.NoError(t, err, way)
			require.Len(t, got, len(want), way)
			for i := range want {
				assert.Equal(t, string(want[i].JSON), string(got[i].JSON), "%s, %s", want[i].Place, way)
			}
			assert.Equal(t, len(want), strings.Count(operator.ok("apply --dry-run --tenant demo -f -", saved), "created (dry run)"))
		}
	}
}

func TestExamplesApplyTogetherAndAgain(t *testing.T) {
	_, demo, _ := newConsoles(t)
	const line = "apply -f ../../examples -f ../../examples/two-tier"
	assert.Equal(t, strings.ReplaceAll(demo.ok(line), " created\n", " unchanged\n"), demo.ok(line))
}
