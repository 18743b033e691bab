package validate

import (
	"cmp"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nkeys"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/catalog"
)

const (
	maxPoolRanges   = 64
	maxConditions   = 16
	maxRetries      = 100
	maxRevokedUsers = 1000
)

func (r *review) host(next, stored *api.Host) {
	keepFlag(&next.Spec.Cordoned, stored.Spec.Cordoned)
	r.trigger("spec.recoverTrigger", &next.Spec.RecoverTrigger, stored.Spec.RecoverTrigger)
	r.trigger("spec.resumeTrigger", &next.Spec.ResumeTrigger, stored.Spec.ResumeTrigger)
}

// revokes is true of the one update that a resource takes while it is being
// deleted: a tenant keeps its credentials until it is empty.
func revokes(next, stored api.Object) bool {
	tenant, ok := next.(*api.Tenant)
	return ok && (tenant.Spec.RevokeTrigger > stored.(*api.Tenant).Spec.RevokeTrigger || len(tenant.Spec.RevokedUsers) > 0)
}

// revocations only ever grow, so that an old manifest lets nobody back in.
func (r *review) revocations(spec *api.TenantSpec, was api.TenantSpec) {
	const field = "spec.revokedUsers"
	r.trigger("spec.revokeTrigger", &spec.RevokeTrigger, was.RevokeTrigger)
	for i, user := range spec.RevokedUsers {
		if !nkeys.IsValidPublicUserKey(user) {
			r.Add(problem.Item(field, i), events.CodeInvalid, "must be a NATS user's public key, which begins with U")
		}
	}
	spec.RevokedUsers = slices.Compact(slices.Sorted(slices.Values(slices.Concat(spec.RevokedUsers, was.RevokedUsers))))
	if spec.RevokeTrigger > was.RevokeTrigger && r.Stored != nil {
		spec.RevokedUsers = nil
	}
	if len(spec.RevokedUsers) > maxRevokedUsers {
		r.Add(field, events.CodeTooLarge, "may have %d entries: revoke all credentials, which clears it", maxRevokedUsers)
	}
}

func (r *review) tenant(next, stored *api.Tenant) {
	r.revocations(&next.Spec, cmp.Or(stored, &api.Tenant{}).Spec)
	if bytes := next.Spec.StorageBytes; bytes != 0 && bytes < leastStorage {
		r.Add("spec.storageBytes", events.CodeInvalid, "must be at least %d, which is 1 MiB; leave it out for the default", leastStorage)
	}
	if !r.atMost("spec.quota", len(next.Spec.Quota), maxPairs) {
		return
	}
	var names []string
	for _, kind := range api.Kinds() {
		if !kind.Fleet {
			names = append(names, kind.Name)
		}
	}
	seen := map[api.Kind]bool{}
	for _, name := range slices.Sorted(maps.Keys(next.Spec.Quota)) {
		field := problem.Field("spec.quota", name)
		kind, known := api.LookupKind(name)
		if !known || kind.Fleet {
			r.Add(field, events.CodeUnknownField, "is not a tenant's kind; did you mean %q?", problem.Nearest(name, names))
		} else if seen[kind] {
			r.Add(field, events.CodeInvalid, "%s is given twice", kind.Name)
		}
		seen[kind] = true
		r.between(field, int64(next.Spec.Quota[name]), 0, math.MaxInt32)
	}
}

func (r *review) networkClass(next, stored *api.NetworkClass) {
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
	if other, found := catalog.Find(r.Catalog, api.Fleet, func(other *api.NetworkClass) bool {
		return other.Spec.Default && other.Metadata.Name != r.Name
	}); found && spec.Default {
		r.Add("spec.default", events.CodeConflict, "class %s is the default, and there can be only one: set its default to false first", other.Metadata.Name)
	}
}

func (r *review) manager(field, name string, role fabric.Role) {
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

func (r *review) externalIPPool(next, stored *api.ExternalIPPool) {
	r.optionalName("spec.networkClass", next.Spec.NetworkClass)
	if len(next.Spec.CIDRs) == 0 {
		r.Add("spec.cidrs", events.CodeRequired, "needs at least one range")
	}
	if stored != nil {
		r.immutable("spec.cidrs", next.Spec.CIDRs, stored.Spec.CIDRs)
		r.immutable("spec.networkClass", next.Spec.NetworkClass, stored.Spec.NetworkClass)
		return
	}
	if !r.atMost("spec.cidrs", len(next.Spec.CIDRs), maxPoolRanges) {
		return
	}
	var earlier []netip.Prefix
	for i, text := range next.Spec.CIDRs {
		field := problem.Item("spec.cidrs", i)
		prefix := r.hostRange(field, text, 32)
		if j := slices.IndexFunc(earlier, prefix.Overlaps); j >= 0 {
			r.Add(field, events.CodeInvalid, "%s overlaps %s of the same pool", prefix, earlier[j])
		}
		earlier = append(earlier, prefix)
		if other, found := catalog.Find(r.Catalog, api.Fleet, func(other *api.ExternalIPPool) bool {
			return slices.ContainsFunc(other.Spec.CIDRs, func(text string) bool { return prefix.Overlaps(storedRange(text)) })
		}); found {
			r.Add(field, events.CodeConflict, "%s overlaps pool %s", prefix, other.Metadata.Name)
		}
	}
}

func (r *review) healthPolicy(next *api.HealthPolicy) {
	spec := &next.Spec
	r.selector("spec.selector", spec.Selector)
	oneOf(r, "spec.strategy", spec.Strategy, api.StrategyNotify, api.StrategyReboot, api.StrategyReplace, api.StrategyExternal)
	if len(spec.UnhealthyConditions) == 0 {
		spec.UnhealthyConditions = []api.UnhealthyCondition{{Type: api.ConditionHealthy, Status: api.False, Reason: "CriticalError"}}
	}
	if r.atMost("spec.unhealthyConditions", len(spec.UnhealthyConditions), maxConditions) {
		for i, condition := range spec.UnhealthyConditions {
			r.unhealthyCondition(problem.Item("spec.unhealthyConditions", i), condition)
		}
	}
	if spec.MaxUnhealthy == nil {
		spec.MaxUnhealthy = &api.CountOrPercent{Value: 100, Percent: true}
	}
	if spec.RetryLimit == 0 && spec.Strategy == api.StrategyReboot && r.given.Object("spec")["retryLimit"] != nil {
		r.Add("spec.retryLimit", events.CodeInvalid, "must be at least 1; for no reboot at all, use the strategy notify")
	}
	spec.RetryLimit = cmp.Or(spec.RetryLimit, 1)
	r.between("spec.retryLimit", int64(spec.RetryLimit), 1, maxRetries)
	spec.Timeout = cmp.Or(spec.Timeout, api.Duration(10*time.Minute))
	r.duration("spec.timeout", spec.Timeout)
}

func (r *review) unhealthyCondition(field string, condition api.UnhealthyCondition) {
	oneOf(r, field+".type", condition.Type,
		api.ConditionHealthy, api.ConditionReady, api.ConditionFailed, api.ConditionHostAssigned, api.ConditionProvisioned,
		api.ConditionNetworkAttachmentsReady, api.ConditionPowerSynced, api.ConditionIPDiscoveryComplete, api.ConditionHostManageable,
		api.ConditionExternalAddressReady)
	oneOf(r, field+".status", condition.Status, api.True, api.False, api.Unknown)
	r.text(field+".reason", condition.Reason, 63)
	r.duration(field+".timeout", condition.Timeout)
}

func (r *review) duration(field string, d api.Duration) {
	if d < 0 {
		r.Add(field, events.CodeInvalid, "must not be negative")
	}
}
