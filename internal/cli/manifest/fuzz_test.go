package manifest_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/manifest"
)

func FuzzRead(f *testing.F) {
	// Only the start of a kind is ever quoted, and this is longer.
	const secret = "hunter2-hunter2-hunter2-hunter2-hunter2"
	for _, seed := range []string{
		head + "spec:\n  userData: |\n    " + secret + "\n  restartTrigger: 022\n  allowReplace: yes\n  sshKeys: [007, ~]\n---\n# blank\n---\r\n" + named("b"),
		"\ufeff- &a {kind: healthpolicy, metadata: {name: 1}, spec: {maxUnhealthy: 3, timeout: !!str 5m}}\n- {<<: [*a], metadata: {name: b, tenant: c, uid: d}}\n",
		`[{"kind": "Secret", "metadata": {"name": "a"}, "spec": {"data": {"k": "\ud83d\ude00 ` + secret + `"}, "x": [1.5e3, true, null]}}] null {"kind": "Host", "metadata": {"name": "b"}}`,
		head + "spec: {userData: *" + secret + ", a: !" + secret + " b}",
		"\xff\xfek\x00i\x00n\x00d\x00:\x00",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		documents, err := manifest.Read("f", bytes.NewReader(text))
		if err != nil {
			require.Empty(t, documents)
			require.Regexp(t, `^f: (document \d+, line \d+: |line \d+: |holds no resource$)`, err.Error())
			require.NotContains(t, err.Error(), secret)
			return
		}
		for i, d := range documents {
			require.Equal(t, i+1, d.Place.Number)
			require.True(t, json.Valid(d.JSON))
			again, err := manifest.Read("f", strings.NewReader(string(d.JSON)))
			require.NoError(t, err, "%s", d.JSON)
			d.Place = again[0].Place
			require.Equal(t, []manifest.Document{d}, again, "a resource means the same as JSON")
		}
	})
}
