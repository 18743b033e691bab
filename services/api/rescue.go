package api

import "github.com/metalbus/metalbus/internal/config"

// whyNoRescue is empty if the operator offers a rescue system. What a single host
// lacks is found by provisioning, which can ask the back end.
func whyNoRescue(c *config.Config) string {
	if c.Provisioning.Rescue {
		return ""
	}
	return "this installation has no rescue system: that takes the back end ironic, and a ramdisk that the operator sets up (provisioning.rescue)"
}
