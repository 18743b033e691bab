package provisioning

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	obstacleTried = "failed this instance"
	// obstacleTooFew is said of a host that a pool's member could use, if there were enough for the others.
	obstacleTooFew = "free"
)

// demand is what an instance asks of a host.
type demand struct {
	Tenant, HostType string
	Selector         map[string]string
	// Architecture is the image's, if it has one.
	Architecture string
	// Links says where each attachment is to be, and Limits what their manager cannot do.
	Links  []api.NetworkAttachment
	Limits resource.LinkLimits
	// Tried has the hosts on which the instance's deploy has failed.
	Tried []string

	// The scheduler adds the rest for a pool's member. Pool is the group's uid, and
	// First is true until the pool has let the member take its first host.
	Pool  string
	First bool
	group *group
}

func demandOf(i *api.Instance) demand {
	d := demand{Tenant: i.Metadata.Tenant, HostType: i.Spec.HostType, Selector: i.Spec.HostSelector}
	if i.Spec.Image != nil {
		d.Architecture = i.Spec.Image.Architecture
	}
	d.Links = linksOf(i.Spec.NetworkAttachments)
	for _, failure := range failuresOf(i) {
		d.Tried = append(d.Tried, failure.Host)
	}
	return d
}

// isOf reports whether this is still the instance's demand. The fields that it leaves out cannot change.
func (d demand) isOf(i *api.Instance) bool {
	now := demandOf(i)
	return slices.Equal(d.Tried, now.Tried) && reflect.DeepEqual(d.Links, now.Links) && maps.Equal(d.Selector, now.Selector) && d.Architecture == now.Architecture
}

// key is the same for equal demands.
func (d demand) key() string {
	encoded, _ := json.Marshal(d) // it has only plain values
	return string(encoded)
}

// filters keep a host from some demands; resource.Obstacle has those that keep it
// from all. Each says why, in words that follow a count, or lets the host pass with
// "". The scheduler asks again only when the host or the pool changes.
var filters = []func(demand, *api.Host) string{bySelector, byReservation, byPlacement, byArchitecture, byInterfaces, byEarlierFailure}

func (d demand) mismatch(h *api.Host) string {
	for _, filter := range filters {
		if why := filter(d, h); why != "" {
			return why
		}
	}
	return ""
}

func bySelector(d demand, h *api.Host) string {
	if h.Status.HostType != d.HostType || !resource.Matches(d.Selector, h.Metadata.Labels) {
		return "not matching the selector"
	}
	return ""
}

func byReservation(d demand, h *api.Host) string {
	if tenant := resource.ReservedFor(h); tenant != "" && tenant != d.Tenant {
		return resource.ObstacleReserved
	}
	return ""
}

func byPlacement(d demand, h *api.Host) string {
	placement := d.group.placement()
	for _, label := range []string{placement.Together, placement.Spread} {
		if label != "" && h.Metadata.Labels[label] == "" {
			return "without the label " + label
		}
	}
	if placement.Together != "" && d.group.site != "" && h.Metadata.Labels[placement.Together] != d.group.site {
		return "with another " + placement.Together + " than the pool's"
	}
	return ""
}

func byArchitecture(d demand, h *api.Host) string {
	if !resource.Runs(resource.ArchitectureOf(h), d.Architecture) {
		return "of another architecture"
	}
	return ""
}

func byInterfaces(d demand, h *api.Host) string {
	_, problem := d.linksOn(h, false) // attachFirst only chooses among usable ones
	return problem
}

func byEarlierFailure(d demand, h *api.Host) string {
	if slices.Contains(d.Tried, h.Metadata.Name) {
		return obstacleTried
	}
	return ""
}

// obstacle is resource.Obstacle with the operator's present consent to unproven wipes.
func (p *provisioner) obstacle(h *api.Host) string {
	obstacle := resource.Obstacle(h)
	if obstacle == "" && resource.LacksErasure(h, p.Hosts.AcceptsUnprovenWipe()) {
		return resource.ObstacleUnerased
	}
	return obstacle
}
