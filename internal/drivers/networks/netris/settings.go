package netris

import (
	"errors"
	"strings"
	"time"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	defaultTimeout       = 30 * time.Second
	defaultPollInterval  = 2 * time.Second
	defaultSettleTimeout = 4 * time.Minute
	defaultCacheTime     = 10 * time.Second

	policyDeny, policyPermit = "deny", "permit"
)

// Settings say how to reach the controller, and where in it to build.
type Settings struct {
	URL      string `json:"url"`
	Username string `json:"username"`
	// The password is in PasswordFile, or in the variable that PasswordEnv names.
	PasswordFile string `json:"passwordFile,omitempty"`
	PasswordEnv  string `json:"passwordEnv,omitempty"`
	// CAFile holds the PEM certificates to trust in place of the system's.
	CAFile string `json:"caFile,omitempty"`
	// SiteID and TenantID are Netris's own. The tenant owns all that is made.
	SiteID   int `json:"siteID"`
	TenantID int `json:"tenantID"`
	// ProvisioningVNet names the V-Net on which hosts are imaged and wiped.
	ProvisioningVNet string `json:"provisioningVNet"`
	// Accept is required, as Netris cannot keep the ports of a V-Net apart.
	Accept fabric.Accept `json:"accept,omitzero"`
	// Servers gives, by host name, those that Netris knows under another name.
	Servers map[string]string `json:"servers,omitempty"`
	// LinkAggregation says that the switches' inventory profile has Automatic Link
	// Aggregation. Netris then bonds the ports on which a host speaks LACP.
	LinkAggregation bool `json:"linkAggregation,omitempty"`
	// VLANs are given to new subnets, so that hosts can tag them. Without them Netris picks.
	VLANs fabric.VLANRange `json:"vlans,omitzero"`
	// ACLDefaultPolicy must be the site's: deny, which is assumed, or permit,
	// under which security groups filter nothing.
	ACLDefaultPolicy string `json:"aclDefaultPolicy,omitempty"`
	// Allowed are private ranges that tenants may reach and be reached from.
	Allowed []string `json:"allowed,omitempty"`
	// Blocked are further ranges that they may not. It wins over Allowed.
	Blocked []string `json:"blocked,omitempty"`
	// Timeout bounds one request.
	Timeout api.Duration `json:"timeout,omitzero"`
	// PollInterval is the pause before Netris is asked something again.
	PollInterval api.Duration `json:"pollInterval,omitzero"`
	// SettleTimeout bounds the wait for a V-Net's change to reach the switches.
	SettleTimeout api.Duration `json:"settleTimeout,omitzero"`
	// CacheTime is how long an answer may serve to show that a call has nothing to do.
	CacheTime api.Duration `json:"cacheTime,omitzero"`
}

func (s Settings) validate() error {
	var problems config.Problems
	problems.CheckURL(s.URL, "https://netris.example")
	problems.Refuse(s.Username == "", "username: is required")
	problems.Refuse((s.PasswordFile == "") == (s.PasswordEnv == ""), "passwordFile: give exactly one of passwordFile and passwordEnv")
	problems.Refuse(s.SiteID <= 0, "siteID: is required; give the id of the Netris site that the hosts are in")
	problems.Refuse(s.TenantID <= 0, "tenantID: is required; give the id of the Netris tenant that owns the hosts' ports")
	problems.Refuse(s.ProvisioningVNet == "", "provisioningVNet: is required; name the V-Net on which hosts are imaged")
	problems.Refuse(stampIn(s.ProvisioningVNet) != "", "provisioningVNet: names the V-Net of a tenant's subnet")
	problems.Refuse(!s.Accept.SharedProvisioningNetwork, "accept.sharedProvisioningNetwork: must be true, since Netris cannot keep hosts on the provisioning "+
		"V-Net apart: a tenant's system that starts there can reach a host that is being imaged for another")
	problems.Refuse(s.CAFile != "" && strings.HasPrefix(s.URL, "http:"), "caFile: has no use without https in url")
	problems.Refuse(s.ACLDefaultPolicy != "" && s.ACLDefaultPolicy != policyDeny && s.ACLDefaultPolicy != policyPermit, "aclDefaultPolicy: must be deny or permit")
	problems.Refuse(min(s.Timeout, s.PollInterval, s.SettleTimeout, s.CacheTime) < 0, "timeout, pollInterval, settleTimeout and cacheTime: must not be negative")
	problems.Refuse(s.VLANs != fabric.VLANRange{} && (s.VLANs.Check() != nil || s.VLANs.Has(1)), "vlans: must be a range within 2 to 4094")
	taken := map[string]bool{}
	for host, server := range s.Servers {
		problems.Refuse(server == "" || taken[server], "servers."+host+": needs a server of its own")
		taken[server] = true
	}
	return errors.Join(problems...)
}
