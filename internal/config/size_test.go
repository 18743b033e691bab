package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/testkit/alloctest"
)

type costly struct{ name, text, want string }

func (c costly) refuse(t testing.TB) {
	require.ErrorContains(t, config.Read(strings.NewReader(c.text), "", config.Default()), c.want)
}

func costlyFiles() []costly {
	bomb := "a0: &a0 {}\n"
	for i := 1; i < 20; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	return []costly{
		{"alias bomb", bomb, "with any aliases expanded"},
		{"aliased text", "a: &a " + strings.Repeat("x", 50_000) + "\nb: [" + strings.Repeat("*a,", 2000) + "]", "with any aliases expanded"},
		{"alias of itself", "a: &a [*a]", "an alias refers to itself"},
		{"nesting", "a: " + strings.Repeat("[", 5000) + strings.Repeat("]", 5000), "nested more than 64 deep"},
		{"blank documents", strings.Repeat("---\n", 250_000), "more than one document"},
	}
}

func TestCostlyFilesAreRefusedInBoundedMemory(t *testing.T) {
	for _, c := range costlyFiles() {
		t.Run(c.name, func(t *testing.T) { alloctest.AtMost(t, 16, func() { c.refuse(t) }) })
	}
}

func TestAliasesWorkInAConfiguration(t *testing.T) {
	c, err := load(t, t.TempDir(), "retention: &long 48h\nhealth: {interval: *long}")
	require.NoError(t, err)
	require.Equal(t, c.Retention, c.Health.Interval)
}

func BenchmarkRefuseConfiguration(b *testing.B) {
	var keys strings.Builder
	for i := range 49_000 {
		fmt.Fprintf(&keys, "k%d: 0\n", i)
	}
	for _, c := range append(costlyFiles(),
		costly{"values", "a: [" + strings.Repeat("0,", 500_000) + "]", "100,000 keys and values"},
		costly{"unknown fields", keys.String() + "retention: soon", "retention: must be a duration"},
	) {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				c.refuse(b)
			}
		})
	}
}
