package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/cli/manifest"
	"github.com/metalbus/metalbus/internal/testkit/alloctest"
)

// costly is a file that takes much work for its size: start, unit until the file is full, and end.
type costly struct{ name, start, unit, end, want string }

func (c costly) text(size int) string {
	return c.start + strings.Repeat(c.unit, (size-len(c.start)-len(c.end))/len(c.unit)) + c.end
}

const jsonHead = `{"kind": "Instance", "metadata": {"name": "a"}, "spec": `

var costlyFiles = []costly{
	{"YAML values", head + "spec: [", "0,", "]", "is too long"},
	{"YAML nesting", head + "spec: ", "[", "", "is too long"},
	{"JSON values", jsonHead + "[", "0,", "0]}", "more than 20,000 keys and values"},
	{"JSON list", "[", "0,", "0]", "not a resource"},
}

func refuse(t testing.TB, text, want string) {
	_, err := manifest.Read("f", strings.NewReader(text))
	require.ErrorContains(t, err, want)
}

func TestCostlyFilesAreRefusedInBoundedMemory(t *testing.T) {
	for _, c := range costlyFiles {
		text := c.text(300 << 10)
		t.Run(c.name, func(t *testing.T) { alloctest.AtMost(t, 16, func() { refuse(t, text, c.want) }) })
	}
}

func TestTheLimitsOfAResourceDoNotHoldForAListOfThem(t *testing.T) {
	item := jsonHead + `"` + strings.Repeat(",", 50_000) + `"}`
	assert.Len(t, read(t, strings.Repeat("- "+item+"\n", 3)), 3)
	item = jsonHead + "[" + strings.Repeat("[],", 11_000) + "[]]}"
	assert.Len(t, read(t, "["+item+","+item+"]"), 2)
}

func TestAFaultLateInLongJSONIsNamedAsJSON(t *testing.T) {
	start := "[" + jsonHead + "{}}," + strings.Repeat(" ", 1<<20) + "\n"
	for _, end := range []string{"SECRET]", jsonHead + "{}}", jsonHead + "{}}]]"} {
		refuse(t, start+end, ", line 2: not valid JSON")
	}
}

func BenchmarkRefuseManifest(b *testing.B) {
	run := func(name, text, want string) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				refuse(b, text, want)
			}
		})
	}
	for _, c := range append(costlyFiles,
		costly{"YAML text", head + "spec: ", "x", "", "is too long"},
		costly{"YAML list", "", "- 0\n", "", "too many values"},
		costly{"blank documents", "", "---\n", "", "too many values"},
		costly{"blank lines", head, "\n", "", "is too long"},
		costly{"JSON text", jsonHead + `"`, "x", `"}`, "larger than 512 KiB"},
		costly{"JSON nulls", "", "null ", "", "more than 100,000 documents"},
	) {
		run(c.name, c.text(64<<20), c.want)
	}
	run("oversized", strings.Repeat("x", 65<<20), "larger than 64 MiB")
	run("YAML keys under the limit", head+"spec: {"+strings.Repeat("a,", 125_000)+"}", "duplicate key")
	run("aliased resources", "- &a {kind: Instance, metadata: {name: a}, spec: ["+strings.Repeat("0,", 19_000)+"]}\n"+strings.Repeat("- *a\n", 10_000), "aliases make the file")
	bomb := head + "a0: &a0 {}\n"
	for i := 1; i < 20; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	run("alias bomb", bomb, "with any aliases expanded")
}
