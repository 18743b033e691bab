package invariants

import (
	"slices"

	"github.com/metalbus/metalbus/internal/sim/hardware"
)

func stampOf(a *hardware.Action) string {
	stamp, _ := a.Extra["metalbus"].(map[string]any)
	uid, _ := stamp["uid"].(string)
	return uid
}

func checkJournal(journal []*hardware.Action, v *violations) {
	// user is whose system a host has held or run since its last wipe.
	user := map[string]string{}
	for _, a := range journal {
		stamp := stampOf(a)
		onProvisioning := slices.ContainsFunc(a.Places, func(p hardware.Place) bool { return p.Provisioning })
		onSubnet := slices.ContainsFunc(a.Places, func(p hardware.Place) bool { return p.Subnet != "" })
		if a.Running == hardware.System && onProvisioning {
			v.add(4, "%s runs a tenant's system on the provisioning network (%s, action %d)", a.Host, a.Kind, a.Seq)
		}
		switch a.Kind {
		case hardware.Deploy, hardware.Boot:
			if a.Kind == hardware.Deploy && stamp == "" {
				v.add(3, "%s was deployed without a stamp (action %d)", a.Host, a.Seq)
			}
			if was := user[a.Host]; was != "" && stamp != "" && was != stamp {
				v.add(2, "%s passed from %s to %s without a wipe (action %d)", a.Host, was, stamp, a.Seq)
			}
			if stamp != "" {
				user[a.Host] = stamp
			}
		case hardware.Wipe:
			if stamp == "" {
				v.add(3, "%s was wiped without a stamp (action %d)", a.Host, a.Seq)
			}
			if onSubnet {
				v.add(2, "%s was wiped while on a tenant's subnet (action %d)", a.Host, a.Seq)
			}
			delete(user, a.Host)
		}
	}
}
