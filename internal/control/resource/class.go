package resource

import (
	"cmp"

	"github.com/metalbus/metalbus/pkg/api"
)

// DefaultClass gives the oldest class that says it is the default and is not being deleted, or nil.
func DefaultClass(classes []*api.NetworkClass) (oldest *api.NetworkClass) {
	for _, c := range classes {
		if c.Spec.Default && !Deleting(c) && (oldest == nil || ByAge(c, oldest) < 0) {
			oldest = c
		}
	}
	return oldest
}

// ByAge puts the older first.
func ByAge[T api.Object](a, b T) int {
	x, y := &a.Head().Metadata, &b.Head().Metadata
	return cmp.Or(x.CreatedAt.Compare(y.CreatedAt), cmp.Compare(x.UID, y.UID))
}
