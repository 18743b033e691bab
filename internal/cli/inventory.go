package cli

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/pkg/api"
)

// nowhere is the address of a simulated instance, whose own may well be that of a real machine nearby.
const nowhere = "simulated.invalid"

type inventoryRun struct {
	selector
	host    string
	private bool
}

func inventoryCommand() *cobra.Command {
	var r inventoryRun
	cmd := &cobra.Command{
		Use:   "inventory [--list | --host NAME]",
		Short: "Print the instances as an Ansible dynamic inventory",
		Long: `Print the instances that have an address as an Ansible dynamic inventory, in groups by
label, pool, host type, subnet and phase. Ansible wants a program with no arguments
of its own, so give it a script that runs: exec metalbus inventory "$@"`,
		Example: "  metalbus inventory --list -l tier=web",
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	r.addFlag(cmd, "take only the instances that match")
	cmd.Flags().Bool("list", false, "print all groups and hosts, which is the default")
	cmd.Flags().StringVar(&r.host, "host", "", "print only the variables of the host with this `NAME`")
	cmd.Flags().BoolVar(&r.private, "private", false, "connect to the private address, also if there is an external one")
	cmd.MarkFlagsMutuallyExclusive("list", "host")
	return clientCommand(cmd, func([]string) error { return r.parse() }, r.run)
}

// literal is text that Ansible never takes for a template.
type literal struct {
	Text string `json:"__ansible_unsafe"`
}

func literals(pairs map[string]string) map[string]literal {
	all := map[string]literal{}
	for key, value := range pairs {
		all[key] = literal{value}
	}
	return all
}

func (r *inventoryRun) run(ctx context.Context, s *session) error {
	withTenant := s.spansTenants(instanceKind)
	items, _, err := r.list(ctx, s.scope(instanceKind), instanceKind, withTenant)
	if err != nil {
		return err
	}
	hosts, groups := map[string]map[string]any{}, map[string][]string{}
	for _, item := range items {
		i := item.Object.(*api.Instance)
		if i.Status.PrimaryAddress == "" || i.Metadata.Deletion != nil {
			continue
		}
		name := i.Metadata.Name
		if withTenant {
			name += "." + i.Metadata.Tenant
		}
		if hosts[name] = r.variables(i); s.simulated {
			hosts[name]["ansible_host"] = literal{nowhere}
		}
		for _, group := range groupsOf(i) {
			groups[group] = append(groups[group], name)
		}
	}
	if r.host != "" {
		if hosts[r.host] == nil {
			hosts[r.host] = map[string]any{} // which is what Ansible expects for a host that is not known
		}
		return formatJSON.write(s.out, hosts[r.host])
	}
	inventory := map[string]any{"_meta": map[string]any{"hostvars": hosts}}
	for group, members := range groups {
		inventory[group] = map[string]any{"hosts": members}
	}
	return formatJSON.write(s.out, inventory)
}

func (r *inventoryRun) variables(i *api.Instance) map[string]any {
	status := &i.Status
	address := status.PrimaryAddress
	if !r.private {
		address = cmp.Or(status.ExternalAddress, address)
	}
	variables := map[string]any{"metalbus_labels": literals(i.Metadata.Labels), "metalbus_annotations": literals(i.Metadata.Annotations)}
	primary := primaryAttachment(i)
	for name, text := range map[string]string{
		"ansible_host": address, "ansible_user": orZero(i.Spec.Image).User,
		"metalbus_name": i.Metadata.Name, "metalbus_tenant": i.Metadata.Tenant, "metalbus_phase": string(status.Phase),
		"metalbus_host": orZero(status.Host).Name, "metalbus_host_type": i.Spec.HostType,
		"metalbus_address": status.PrimaryAddress, "metalbus_external_address": status.ExternalAddress,
		"metalbus_ipv6_address": primary.IPv6Address, "metalbus_dns_name": primary.DNSName,
	} {
		if text != "" {
			variables[name] = literal{text}
		}
	}
	return variables
}

var notInGroupNames = regexp.MustCompile(`[^A-Za-z0-9_]`)

// groupsOf gives each name a prefix, so that no label can name one of a playbook's own groups.
func groupsOf(i *api.Instance) []string {
	groups := []string{"tenant_" + i.Metadata.Tenant, "type_" + i.Spec.HostType, "phase_" + strings.ToLower(string(i.Status.Phase))}
	if owner := i.Metadata.Owner; owner != nil && owner.Kind == poolKind.Name {
		groups = append(groups, "pool_"+owner.Name)
	}
	for _, a := range i.Status.NetworkAttachments {
		groups = append(groups, "subnet_"+a.Subnet)
	}
	for key, value := range i.Metadata.Labels {
		groups = append(groups, "label_"+key+"_"+value)
	}
	for n, group := range groups {
		groups[n] = notInGroupNames.ReplaceAllString(group, "_")
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}
