package kinds

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/pkg/api"
)

// Column is one cell of a table's row.
type Column struct{ Title, Value string }

// Owner shows the instance that holds a host. One that holds itself, as in a recovery, has none.
func Owner(owner *api.Owner) string {
	if owner == nil || owner.Tenant == api.Fleet {
		return ""
	}
	return owner.Tenant + "/" + owner.Name
}

// health shows the condition Healthy in a word, which for a fault is the BMC's, as in a host's column.
func health(c api.Condition) string {
	if c.Status == api.True {
		return "OK"
	}
	return strings.TrimSuffix(c.Reason, "Error")
}

// Pairs shows a map as a=1,b=2.
func Pairs[V any](m map[string]V) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(m)) {
		parts = append(parts, fmt.Sprintf("%s=%v", key, m[key]))
	}
	return strings.Join(parts, ",")
}
