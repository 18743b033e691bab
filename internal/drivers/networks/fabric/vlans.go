package fabric

import "fmt"

// VLANRange includes both ends.
type VLANRange struct {
	First int `json:"first"`
	Last  int `json:"last"`
}

// UsableVLANs are those that a port can be in.
var UsableVLANs = VLANRange{First: 1, Last: 4094}

// Has reports whether vlan is in the range.
func (r VLANRange) Has(vlan int) bool { return r.First <= vlan && vlan <= r.Last }

// Check refuses a range that is empty, or has a VLAN that is not usable.
func (r VLANRange) Check() error {
	if !UsableVLANs.Has(r.First) || !UsableVLANs.Has(r.Last) || r.First > r.Last {
		return fmt.Errorf("%d to %d is not a range within 1 to 4094", r.First, r.Last)
	}
	return nil
}
