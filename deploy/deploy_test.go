package deploy

import (
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/daemon"
	"github.com/metalbus/metalbus/internal/kube/workload"
)

func TestTheManifestsAreThoseThatGoDefines(t *testing.T) {
	var want strings.Builder
	require.NoError(t, workload.Installation{Name: "metalbus", Settings: workload.Default()}.Print(&want))
	text, err := os.ReadFile("kubernetes/workloads.yaml")
	require.NoError(t, err)
	_, got, _ := strings.Cut(string(text), "\n")
	assert.Equal(t, want.String(), got, "run `make generate`")
}

func TestTheStarterConfigurationLoads(t *testing.T) {
	c, err := config.Load("kubernetes/metalbus.yaml")
	require.NoError(t, err)
	assert.True(t, c.Kubernetes.DiscoverManagers)
}

func TestTheChartsSchemaKnowsEveryServiceAndKey(t *testing.T) {
	type names map[string]struct{ PropertyNames struct{ Enum []string } }
	var schema struct{ Properties, Definitions names }
	text, err := os.ReadFile("chart/values.schema.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &schema))

	const mend = "bring chart/values.schema.json up to date"
	setByTheChart := []string{"http", "kubernetes"}
	assert.ElementsMatch(t, daemon.Services(), schema.Properties["services"].PropertyNames.Enum, mend)
	assert.ElementsMatch(t, keysOf[workload.Service](), schema.Definitions["service"].PropertyNames.Enum, mend)
	assert.ElementsMatch(t, keysOf[config.Config](), slices.Concat(schema.Properties["config"].PropertyNames.Enum, setByTheChart), mend)
}

func keysOf[T any]() (keys []string) {
	for field := range reflect.TypeFor[T]().Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		keys = append(keys, key)
	}
	return keys
}
