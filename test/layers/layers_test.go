// Package layers holds the product's imports to their direction.
package layers

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/metalbus/metalbus/"

// layers go from the bottom up. A package belongs to the longest name that it
// lies under, and may import its own layer and those below.
var layers = [][]string{
	{"events", "pkg", "schemas"},
	{
		"internal/version", "internal/config", "internal/control/resource", "internal/control/lease",
		"internal/drivers/hosts/backend", "internal/drivers/networks/fabric", "internal/drivers/networks/netns",
	},
	{"internal/drivers/hosts/redfish", "internal/store/quorum", "internal/store/eventlog"},
	{"internal/control/reconcile"},
	{"internal/store", "internal/identity", "internal/drivers/jobs"},
	{"internal/bus", "internal/store/doctor", "internal/control"},
	{"services"},
	{"internal/sim", "internal/kube/kubeclient"},
	{"internal/drivers"},
	{"internal/daemon", "internal/kube"},
	{"internal/cli"},
	{"cmd", "deploy", "examples"},
}

func layerOf(pkg string) (layer int) {
	longest := ""
	for i, names := range layers {
		for _, name := range names {
			if strings.HasPrefix(pkg+"/", name+"/") && len(name) > len(longest) {
				layer, longest = i, name
			}
		}
	}
	if longest == "" {
		return -1
	}
	return layer
}

func serviceOf(pkg string) string {
	if parts := strings.Split(pkg, "/"); parts[0] == "services" {
		return parts[1]
	}
	return ""
}

// forTests is true for a package such as logtest.
func forTests(pkg string) bool {
	return strings.HasPrefix(pkg, "internal/testkit/") || strings.HasSuffix(pkg, "test") || path.Base(pkg) == "simplays"
}

// wrong says why from may not import to, or nothing.
func wrong(from, to string) string {
	switch {
	case forTests(to):
		return "it is for tests"
	case layerOf(from) < 0 || layerOf(to) < 0:
		return "one of them is in no layer"
	case layerOf(to) > layerOf(from):
		return "it is in a higher layer"
	case serviceOf(to) == serviceOf(from):
		return ""
	case serviceOf(to) != "" && from != "internal/daemon":
		return "only the daemon imports a service"
	}
	return ""
}

func TestImportsPointDown(t *testing.T) {
	checked := 0
	require.NoError(t, fs.WalkDir(os.DirFS("../.."), ".", func(name string, entry fs.DirEntry, err error) error {
		if slices.Contains([]string{"test", "bin", ".git"}, name) && entry.IsDir() {
			return fs.SkipDir
		}
		from := path.Dir(name)
		if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") || forTests(from) {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), "../../"+name, nil, parser.ImportsOnly)
		require.NoError(t, err)
		for _, imported := range file.Imports {
			if to, ours := strings.CutPrefix(strings.Trim(imported.Path.Value, `"`), module); ours {
				checked++
				assert.Empty(t, wrong(from, to), "%s imports %s", name, to)
			}
		}
		return nil
	}))
	assert.NotZero(t, checked)
}

func TestAnImportInTheWrongDirectionIsCaught(t *testing.T) {
	for from, to := range map[string]string{
		"services/pools":          "services/janitor",
		"services/provisioning":   "internal/drivers/hosts/ironic",
		"internal/cli":            "services/api",
		"internal/store/eventlog": "internal/control/reconcile",
		"pkg/client":              "internal/config",
		"internal/daemon":         "internal/store/eventlog/logtest",
		"internal/new":            "pkg/api",
	} {
		assert.NotEmpty(t, wrong(from, to), "%s imports %s", from, to)
	}
}
