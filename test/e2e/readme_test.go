package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/test/site"
)

// readmeLines returns the README's command lines that start with prefix.
func readmeLines(t *testing.T, prefix string) []string {
	text, err := os.ReadFile("../../README.md")
	require.NoError(t, err)
	lines := regexp.MustCompile(`(?m)^`+regexp.QuoteMeta(prefix)+`.*$`).FindAllString(string(text), -1)
	require.NotEmpty(t, lines)
	return lines
}

func TestDemoTakesAnInstanceToReadyAndBack(t *testing.T) {
	t.Parallel()
	assert.Regexp(t, `(?s)created.*host-assigned.*provisioned.*powered-on.*ready.*deleting.*wiped.*deleted`, site.Run(t, "demo"))
}

func TestReadmeCommandsWork(t *testing.T) {
	t.Parallel()
	d := site.SpawnDev(t, filepath.Join(t.TempDir(), "dev"), "--instant", "--no-packets")
	var output string
	for _, line := range readmeLines(t, "bin/metalbus ")[1:] {
		args := strings.Fields(strings.ReplaceAll(line, "examples/", "../../examples/"))[1:]
		output += site.Run(t, append(args, "--context", d.ContextFile)...)
	}
	assert.Regexp(t, `(?m)^\S+ +Ready `, output)
	assert.JSONEq(t, "[]", site.Run(t, "get", "instances", "-o", "json", "--context", d.ContextFile))
	site.Check(t, d.ConfigFile, d.SimURL)
}
