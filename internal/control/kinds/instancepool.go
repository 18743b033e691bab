package kinds

import (
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

var _ = describe(Descriptor[*api.InstancePool]{
	Scope:        Tenants,
	Example:      "{hostSets: [{hostType: small, replicas: 1}], instance: {template: noop}}",
	DefaultQuota: 10,
	Validate:     (*Review).instancePool,
	Protected:    func(p *api.InstancePool) bool { return resource.IsSet(p.Spec.Instance.DeletionProtection) },
	Columns: func(p *api.InstancePool) []Column {
		return []Column{
			{"Wanted", strconv.Itoa(p.Status.Wanted)}, {"Ready", strconv.Itoa(p.Status.Ready)}, {"Waiting", strconv.Itoa(p.Status.Waiting)},
			{"Outdated", strconv.Itoa(p.Status.Outdated)}, {"Unhealthy", strconv.Itoa(p.Status.Unhealthy)},
		}
	},
	SecretFields: []string{"spec.instance.userData", "spec.instance.networkData"},
	Digests:      func(p *api.InstancePool) []string { return driveDigests(&p.Spec.Instance) },
	SecretRefs:   func(p *api.InstancePool) []api.SecretKeyRef { return driveRefs(&p.Spec.Instance) },
	ExpiresAt:    func(p *api.InstancePool) *time.Time { return p.Spec.ExpiresAt },
})

const (
	maxHostSets = 32
	maxReplicas = 10000
)

func (r *Review) instancePool(next, stored *api.InstancePool) {
	spec, was := &next.Spec, &api.InstancePoolSpec{}
	if stored != nil {
		was = &stored.Spec
	}
	hostTypes := r.hostSets(spec.HostSets)
	member := &spec.Instance
	if member.HostType != "" && !slices.Contains(hostTypes, member.HostType) {
		r.Add("spec.instance.hostType", events.CodeInvalid, "members take their host type from spec.hostSets: leave it out")
	}
	if member.ExpiresAt != nil {
		r.Add("spec.instance.expiresAt", events.CodeInvalid, "the pool would replace a member that expires: use spec.expiresAt")
	}
	for i, attachment := range member.NetworkAttachments {
		if attachment.Address != "" {
			r.Add(problem.Item("spec.instance.networkAttachments", i)+".address", events.CodeInvalid, "members cannot share an address: leave it out")
		}
	}
	r.noRescue("spec.instance", member, "members are rescued one at a time, each by its own spec")
	if spec.Rollout.Trigger > was.Rollout.Trigger && !r.imageToRollOut(member.Image, was.Instance.Image) {
		return
	}
	r.instanceSpec("spec.instance", member, &was.Instance)
	if !SameJSON(member.Image, was.Instance.Image) {
		r.runsOn("spec.instance.image", member.Image, hostTypes...)
	}
	r.expiry(&spec.ExpiresAt, was.ExpiresAt)
	r.notBoth(spec.ExpiresAt != nil, member.DeletionProtection)
	r.takesEffect("spec.instance", member, &was.Instance)
	r.placement(spec.Placement)
	r.rollout(spec, was.Rollout)
}

// imageToRollOut agrees with LatestImage: a pool whose Image has gone keeps what it recorded.
func (r *Review) imageToRollOut(image, was *api.Image) (found bool) {
	const path = "spec.instance.image"
	if image != nil && was != nil && was.Name != "" && *image == (api.Image{Name: was.Name}) && r.imageNamed(was.Name) == nil {
		r.Warnings.Add(path+".name", events.CodeDeprecated, "the Image %s has been deleted, so the one that the pool recorded is written", was.Name)
		*image = *was
	}
	return r.resolveImage(path, image)
}

func (r *Review) placement(p api.Placement) {
	label := func(field, key string) {
		if key != "" && len(content.IsLabelKey(key)) > 0 {
			r.Add(field, events.CodeInvalid, "must be the key of a host's label, such as metalbus.io/rack")
		}
	}
	label("spec.placement.together", p.Together)
	label("spec.placement.spread", p.Spread)
	if p.Spread != "" && p.Spread == p.Together {
		r.Add("spec.placement.spread", events.CodeInvalid, "is the label that keeps the members together: name another, or leave one out")
	}
}

func (r *Review) rollout(spec *api.InstancePoolSpec, was api.Rollout) {
	rollout := &spec.Rollout
	if r.Given.Object("spec")["rollout"] == nil {
		*rollout = was
		return
	}
	if most := rollout.MaxUnavailable; most != nil && most.Value == 0 {
		r.Add("spec.rollout.maxUnavailable", events.CodeInvalid, "must be more than 0, since a member is down while it is reinstalled")
	}
	r.trigger("spec.rollout.trigger", &rollout.Trigger, was.Trigger)
	if rollout.Target = was.Target; rollout.Trigger > was.Trigger {
		rollout.Target = resource.InstallDigest(&spec.Instance)
	}
}

func (r *Review) hostSets(sets []api.HostSet) (hostTypes []string) {
	if len(sets) == 0 {
		r.Add("spec.hostSets", events.CodeRequired, "needs at least one set; its replicas may be 0")
	}
	if !r.atMost("spec.hostSets", len(sets), maxHostSets) {
		return nil
	}
	for i, set := range sets {
		field := problem.Item("spec.hostSets", i)
		r.hostType(field+".hostType", set.HostType)
		if slices.Contains(hostTypes, set.HostType) {
			r.Add(field+".hostType", events.CodeInvalid, "is the host type of an earlier set")
		}
		hostTypes = append(hostTypes, set.HostType)
		// Taking a forgotten number for 0 would wipe the members.
		if r.givenItem("hostSets", i)["replicas"] == nil {
			r.Add(field+".replicas", events.CodeRequired, "is required; it may be 0")
		}
		r.between(field+".replicas", int64(set.Replicas), 0, maxReplicas)
	}
	return hostTypes
}

// LatestImage gives what a rollout would make of a pool's image: that of the Image of its
// name as it is now. lookup gives nil if the tenant has no such Image.
func LatestImage(pool *api.InstancePool, lookup func(tenant, name string) *api.CatalogImage) *api.Image {
	image := pool.Spec.Instance.Image
	if image == nil || image.Name == "" {
		return image
	}
	for _, tenant := range []string{pool.Metadata.Tenant, api.Fleet} {
		if found := lookup(tenant, image.Name); found != nil && !resource.Deleting(found) {
			return new(pinned(found))
		}
	}
	return image
}
