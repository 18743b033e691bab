package kinds

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
)

var _ = describe(Descriptor[*api.NetworkClass]{
	Scope:    Operator,
	Example:  "{fabricManager: linux}",
	Validate: (*Review).networkClass,
	Columns: func(c *api.NetworkClass) []Column {
		return []Column{{"Fabric", c.Spec.FabricManager}, {"K8s", c.Spec.K8sManager}, {"Default", strconv.FormatBool(c.Spec.Default)}}
	},
})

func (r *Review) networkClass(next, stored *api.NetworkClass) {
	spec := next.Spec
	if spec.FabricManager == "" && spec.K8sManager == "" {
		r.Add("spec.fabricManager", events.CodeRequired, "class %s has no manager: give fabricManager, k8sManager or both", r.Name)
	}
	if stored != nil {
		r.immutable("spec.fabricManager", spec.FabricManager, stored.Spec.FabricManager)
		r.immutable("spec.k8sManager", spec.K8sManager, stored.Spec.K8sManager)
	} else {
		r.manager("spec.fabricManager", spec.FabricManager, fabric.RoleFabric)
		r.manager("spec.k8sManager", spec.K8sManager, fabric.RoleK8s)
	}
	if other, found := find(r, func(other *api.NetworkClass) bool {
		return other.Spec.Default && other.Metadata.Name != r.Name
	}); found && spec.Default {
		r.Add("spec.default", events.CodeConflict, "class %s is the default, and there can be only one: set its default to false first", other.Metadata.Name)
	}
}

func (r *Review) manager(field, name string, role fabric.Role) {
	var names []string
	for _, manager := range r.Managers {
		if manager.Role == role {
			names = append(names, manager.Name)
		}
	}
	if name != "" && !slices.Contains(names, name) {
		r.Add(field, events.CodeInvalid, "no manager %s with the role %s is configured (there are: %s)",
			problem.Shown(name), role, cmp.Or(strings.Join(names, ", "), "none"))
	}
}
