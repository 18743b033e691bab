package cli

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/cli/manifest"
	"github.com/metalbus/metalbus/internal/control/kinds"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

const sshPort = 22

// sshGroup names the security group that lets SSH in to a subnet's network. All of the
// network's public instances share it. If it does not exist yet, missing creates it.
func sshGroup(ctx context.Context, c *client.Client, subnet string) (name string, missing []manifest.Document, err error) {
	item, err := c.Get(ctx, api.KindOf(&api.Subnet{}), subnet)
	if err != nil {
		return "", nil, err
	}
	network := item.Object.(*api.Subnet).Spec.VirtualNetwork
	if name = "public-ssh"; network != kinds.Default {
		name = strings.TrimRight(name+"-"+network[:min(len(network), 52)], "-")
	}
	wanted := &api.SecurityGroup{Spec: api.SecurityGroupSpec{VirtualNetwork: network, Ingress: []api.Rule{{Protocol: "tcp", PortFrom: sshPort, PortTo: sshPort}}}}
	kind := api.KindOf(wanted)
	if item, err = c.Get(ctx, kind, name); client.HasCode(err, events.CodeNotFound) {
		data, err := json.Marshal(wanted)
		return name, []manifest.Document{{Kind: kind, Name: name, JSON: data}}, err
	} else if err != nil {
		return "", nil, err
	}
	// The tenant may have narrowed it to its own addresses, which is left as it is.
	switch group := item.Object.(*api.SecurityGroup); {
	case group.Metadata.Deletion != nil:
		err = refusal(kind, name, events.CodeConflict, "--public needs it, and it is being deleted: wait until it is gone")
	case group.Spec.VirtualNetwork != network || !slices.ContainsFunc(group.Spec.Ingress, admitsSSH):
		err = refusal(kind, name, events.CodeConflict, "--public needs it to let TCP port %d in to network %s: add that rule, or delete the group", sshPort, network)
	}
	return name, nil, err
}

func admitsSSH(r api.Rule) bool {
	return r.Protocol == "all" || r.Protocol == "tcp" && (r.PortFrom == 0 || r.PortFrom <= sshPort && sshPort <= max(r.PortFrom, r.PortTo))
}
