package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// wideColumns are what `get -o wide` and describe add to a kind's own columns.
func wideColumns(o api.Object) []column {
	switch o := o.(type) {
	case *api.Instance:
		var links []string
		for _, a := range o.Status.NetworkAttachments {
			links = append(links, strings.TrimSuffix(a.Subnet+":"+link(a), ":"))
		}
		primary, image := primaryAttachment(o), orZero(o.Spec.Image)
		return []column{{"IPv6", primary.IPv6Address}, {"DNS name", primary.DNSName}, {"Subnets", strings.Join(links, ",")}, {"Image", cmp.Or(image.Name, image.URL)}}
	case *api.InstancePool:
		var sizes []string
		for _, set := range o.Spec.HostSets {
			sizes = append(sizes, fmt.Sprintf("%s=%d", set.HostType, set.Replicas))
		}
		image := orZero(o.Spec.Instance.Image)
		return []column{{"Types", strings.Join(sizes, ",")}, {"Image", cmp.Or(image.Name, image.URL)}}
	case *api.VirtualNetwork:
		return []column{{"IPv6", o.Status.IPv6CIDR}, {"IPv6 pool", o.Status.IPv6Pool}}
	case *api.Subnet:
		return []column{{"IPv6", o.Status.IPv6CIDR}, {"IPv6 gateway", o.Status.IPv6Gateway}, {"DNS", strings.Join(o.Status.DNSServers, ",")}, {"Domain", o.Status.Domain}}
	case *api.SecurityGroup:
		return []column{{"From", peers(o.Spec.Ingress, "any-IPv4,own-IPv6")}, {"To", peers(o.Spec.Egress, "anywhere")}}
	case *api.ExternalIPPool:
		ranges := ""
		if o.Status.IPv6Total > 0 {
			ranges = fmt.Sprintf("%d/%d", o.Status.IPv6Allocated, o.Status.IPv6Total)
		}
		return []column{{"IPv6 ranges", ranges}}
	case *api.Host:
		return []column{{"Model", o.Metadata.Labels[resource.FactPrefix+"model"]}, {"BMC", orZero(o.Spec.BMC).Address}}
	}
	return nil
}

func primaryAttachment(i *api.Instance) api.AttachmentStatus {
	for _, a := range i.Status.NetworkAttachments {
		if a.Primary {
			return a
		}
	}
	return api.AttachmentStatus{}
}

// link names an attachment's port or bond, with its tag: eth0, or eth0+eth1.104.
func link(a api.AttachmentStatus) string {
	name := a.Interface
	if a.Bond != nil {
		name = strings.Join(a.Bond.Interfaces, "+")
	}
	if a.VLAN != 0 {
		name += fmt.Sprint(".", a.VLAN)
	}
	return name
}

// peers lists the other ends of the rules. A rule that names none is shown as unnamed.
func peers(rules []api.Rule, unnamed string) string {
	var all []string
	for _, rule := range rules {
		if rule.FromGroup != "" {
			all = append(all, "group:"+rule.FromGroup)
		} else {
			all = append(all, cmp.Or(rule.CIDR, unnamed))
		}
	}
	slices.Sort(all)
	return strings.Join(slices.Compact(all), ",")
}
