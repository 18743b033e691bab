package kinds

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestEveryKindHasAScopeAnExampleAndColumns(t *testing.T) {
	for _, kind := range api.Kinds() {
		d := Of(kind)
		require.NotNil(t, d, "%s has no descriptor", kind.Name)
		assert.NotZero(t, d.Scope, kind.Name)
		assert.Regexp(t, `^\{.*\}$`, d.Example, "%s needs an example on one line", kind.Name)
		assert.NotEmpty(t, d.Columns(kind.New()), kind.Name)
	}
}

func TestOnlyTheOperatorReadsAndKeepsTheOperatorsKinds(t *testing.T) {
	assert.Equal(t, []bool{true, false, true, false},
		[]bool{Operator.LivesIn(api.Fleet), Operator.LivesIn("demo"), Operator.ReadableBy(api.Fleet), Operator.ReadableBy("demo")})
	assert.Equal(t, []bool{false, true, true, true},
		[]bool{Tenants.LivesIn(api.Fleet), Tenants.LivesIn("demo"), Tenants.ReadableBy(api.Fleet), Tenants.ReadableBy("demo")})
}

// `metalbus extend` edits spec.expiresAt, and the schemas list the event.
func TestAKindExpiresExactlyIfItsSpecHasExpiresAt(t *testing.T) {
	for _, kind := range api.Kinds() {
		o, at := kind.New(), new(time.Now())
		field := reflect.ValueOf(o).Elem().FieldByName("Spec").FieldByName("ExpiresAt")
		require.Equal(t, field.IsValid(), Of(kind).Expires, kind.Name)
		assert.Equal(t, field.IsValid(), slices.Contains(events.StatusEvents(kind), events.Expiring), kind.Name)
		if field.IsValid() {
			field.Set(reflect.ValueOf(at))
			assert.Same(t, at, Of(kind).ExpiresAt(o), kind.Name)
		}
	}
}

// Without Digests, the stored text would be removed as unused.
func TestSecretFieldsExistAndComeWithDigests(t *testing.T) {
	for _, kind := range api.Kinds() {
		for _, path := range Of(kind).SecretFields {
			o := kind.New()
			parent, name := reflect.ValueOf(o).Elem(), path
			for before, after, found := strings.Cut(name, "."); found; before, after, found = strings.Cut(name, ".") {
				parent, name = fieldOf(t, parent, before), after
			}
			if fieldOf(t, parent, name).Kind() == reflect.Map {
				fieldOf(t, parent, name+"Digests").Set(reflect.ValueOf(map[string]string{"key": "digest"}))
			} else {
				fieldOf(t, parent, name+"Digest").SetString("digest")
			}
			assert.Equal(t, []string{"digest"}, Digests(o), "%s %s", kind.Name, path)
		}
	}
}

func fieldOf(t *testing.T, parent reflect.Value, name string) reflect.Value {
	field := parent.FieldByNameFunc(func(field string) bool { return strings.EqualFold(field, name) })
	require.True(t, field.IsValid(), "%s has no field %s", parent.Type(), name)
	return field
}
