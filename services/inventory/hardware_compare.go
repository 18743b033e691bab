package inventory

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

func nothingToAccept(h *api.Host) bool {
	return h.Spec.AcceptTrigger <= resource.HardwareCheckOf(h).AcceptTrigger
}

// accept covers only what the host shows, which is what the operator can have seen.
func (k *hardwareKeeper) accept(ctx context.Context, h *api.Host) reconcile.Result {
	if shown := resource.HardwareCheckOf(h).Changes; len(shown) > 0 && slices.Equal(shown, k.known(h).Changes) {
		if err := k.record(ctx, h, func(hw *api.HardwareStatus) { hw.Expected, hw.Changes = nil, nil }); err != nil {
			return reconcile.Error(err)
		}
	}
	setCheck(h, func(check *api.HardwareCheck) {
		check.AcceptTrigger, check.AcceptedCabling = h.Spec.AcceptTrigger, slices.Concat(check.AcceptedCabling, check.Miscabled)
	})
	return k.compare(ctx, h)
}

func (k *hardwareKeeper) compared(h *api.Host) bool {
	draft := *h
	compareHost(&draft, k.known(h))
	return reflect.DeepEqual(draft.Status.Hardware, h.Status.Hardware) && slices.Equal(draft.Status.Interfaces, h.Status.Interfaces) &&
		maps.Equal(draft.Metadata.Labels, h.Metadata.Labels)
}

func (k *hardwareKeeper) compare(_ context.Context, h *api.Host) reconcile.Result {
	before := resource.HardwareCheckOf(h)
	compareHost(h, k.known(h))
	isNews := func(now, was []string) bool { return len(now) > 0 && !slices.Equal(now, was) }
	if after := resource.HardwareCheckOf(h); isNews(after.Changes, before.Changes) || isNews(after.Miscabled, before.Miscabled) {
		return reconcile.Next().As(events.HardwareChanged)
	}
	return reconcile.Next()
}

// compareHost sets all that follows from the host's Hardware. It changes nothing that h points to.
func compareHost(h *api.Host, hw *api.HardwareStatus) {
	if hw.HostUID == "" {
		return
	}
	labels := map[string]string{}
	maps.Copy(labels, h.Metadata.Labels)
	resource.AddHardwareLabels(labels, &hw.Parts)
	h.Metadata.Labels = labels
	// Networking needs every cable that it may have attached, to detach it.
	if wiring := h.Status.Wiring; wiring == nil || !resource.OnSubnets(wiring.Mode) && resource.Echoed(h) {
		h.Status.Interfaces = resource.WithHeardCables(h, h.Status.Interfaces, hw.NICs)
	}
	setCheck(h, func(check *api.HardwareCheck) {
		if check.Unreadable != nil && hw.ReadAt.After(check.Unreadable.Since) {
			check.Unreadable = nil
		}
		accepted := check.AcceptedCabling
		check.Changes, check.Miscabled, check.AcceptedCabling = hw.Changes, nil, nil
		for _, port := range h.Status.Interfaces {
			switch problem := contradiction(port, resource.NeighbourOf(port.MAC, hw.NICs)); {
			case slices.Contains(accepted, problem):
				check.AcceptedCabling = append(check.AcceptedCabling, problem)
			case problem != "":
				check.Miscabled = append(check.Miscabled, problem)
			}
		}
		if len(check.Changes)+len(check.Miscabled) == 0 {
			check.Since = time.Time{}
		} else if check.Since.IsZero() {
			check.Since = resource.Now()
		}
	})
}

// contradiction says how what a port has heard differs from its stated cable, if it does.
func contradiction(port api.Interface, heard api.Neighbour) string {
	if port.SwitchPort == "" || heard.SwitchPort == "" {
		return ""
	}
	otherSwitch := port.SwitchName != "" && heard.SwitchName != "" && !sameSwitchName(port.SwitchName, heard.SwitchName)
	if port.SwitchID != "" && heard.SwitchID != "" {
		otherSwitch = !strings.EqualFold(port.SwitchID, heard.SwitchID)
	}
	if !otherSwitch && (samePortName(port.SwitchPort, heard.SwitchPort) || samePortName(port.SwitchPort, heard.PortDescription)) {
		return ""
	}
	return fmt.Sprintf("%s is stated to be on %s, and LLDP says %s",
		port.Name, words(port.SwitchName, port.SwitchID, port.SwitchPort), words(heard.SwitchName, heard.SwitchID, heard.SwitchPort))
}

// sameSwitchName takes leaf-1 for leaf-1.example.com.
func sameSwitchName(a, b string) bool {
	a, b = strings.ToLower(a)+".", strings.ToLower(b)+"."
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}

// samePortName takes Eth1/1 for Ethernet1/1, as switches do.
func samePortName(a, b string) bool {
	split := func(name string) (kind, number string) {
		name = strings.ToLower(strings.ReplaceAll(name, " ", ""))
		number = strings.TrimLeft(name, "abcdefghijklmnopqrstuvwxyz")
		return strings.TrimSuffix(name, number), number
	}
	kindA, numberA := split(a)
	kindB, numberB := split(b)
	abbreviated := numberA != "" && kindA != "" && kindB != "" && (strings.HasPrefix(kindA, kindB) || strings.HasPrefix(kindB, kindA))
	return numberA == numberB && (kindA == kindB || abbreviated)
}

func words(all ...string) string { return strings.Join(strings.Fields(strings.Join(all, " ")), " ") }

// differences says what is missing, new or other than expected. Names and
// addresses that can change from boot to boot do not count.
func differences(expected, found *api.Parts) (all []string) {
	missing, added := countedParts(expected), []string(nil)
	for _, part := range countedParts(found) {
		if at := slices.Index(missing, part); at >= 0 {
			missing = slices.Delete(missing, at, at+1)
		} else {
			added = append(added, part+" is new")
		}
	}
	for _, part := range missing {
		all = append(all, part+" is missing")
	}
	all = append(all, added...)
	was, is := singleFacts(expected), singleFacts(found)
	for _, name := range slices.Sorted(maps.Keys(was)) {
		if was[name] != "" && is[name] != "" && was[name] != is[name] {
			all = append(all, fmt.Sprintf("%s was %s and is %s", name, was[name], is[name]))
		}
	}
	return all
}

// countedParts names those that a server can have several of.
func countedParts(p *api.Parts) (all []string) {
	for _, d := range p.Disks {
		all = append(all, words("disk", cmp.Or(d.Serial, d.WWN), "("+words(d.Model, humanize.Bytes(uint64(d.SizeBytes)))+")"))
	}
	for _, nic := range p.NICs {
		all = append(all, "network port "+nic.MAC)
	}
	for _, card := range p.Accelerators {
		all = append(all, words("accelerator", card.Vendor, cmp.Or(card.PCIID, card.Model)))
	}
	slices.Sort(all)
	return all
}

// singleFacts has "" for what the inspection did not tell.
func singleFacts(p *api.Parts) map[string]string {
	all := map[string]string{
		"the system's model": words(p.System.Vendor, p.System.Model), "the system's serial": p.System.Serial,
		"the CPU model": p.CPUs.Model, "the firmware": p.Firmware.Version,
	}
	if p.CPUs.Count > 0 {
		all["the number of CPUs"] = strconv.Itoa(p.CPUs.Count)
	}
	if p.Memory.SizeMiB > 0 {
		all["the memory"] = fmt.Sprintf("%d MiB", p.Memory.SizeMiB)
	}
	return all
}
