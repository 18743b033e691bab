// Package netristest is a stand-in for a Netris controller. It speaks the REST
// API as Netris's documentation and clients describe it, and takes the stricter
// reading where they are silent. It moves no packets.
package netristest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/netris"
	"github.com/metalbus/metalbus/internal/sim/cabling"
	"github.com/metalbus/metalbus/pkg/api"
)

// What a new controller has. The System VPC also has an allocation for cabling.ExternalCIDR.
const (
	User, Password   = "metalbus", "correct horse"
	SiteID, TenantID = 3, 4
	systemVPC        = 1
	ProvisioningVNet = "provisioning"
)

// Quirks are the ways in which controllers differ, or misbehave.
type Quirks struct {
	// NotModified answers every nth GET with 304 and no body.
	NotModified int
	// NumbersAsStrings quotes each number in an answer's data.
	NumbersAsStrings bool
	// BareIDs answers a create with 201 and the id alone, and a delete with 204.
	BareIDs bool
	// NestedPorts puts a server's ports in data.data.
	NestedPorts bool
	// QuietRefusals refuses with status 200 and isSuccess false.
	QuietRefusals bool
	// ExpiredStatus answers a call without a valid login. It is 401 if 0.
	ExpiredStatus int
	// SettleReads is how many reads of a changed V-Net still show it provisioning.
	SettleReads int
	// PermitAll is the site's ACL default policy, which is otherwise deny.
	PermitAll bool
	// DenyFirst tries denials before permits, as manuals before 4.13 say, and not the narrowest entry first.
	DenyFirst bool
	// DefaultVPC is the id of the VPC that is flagged as the default, if not the System VPC's.
	DefaultVPC int
}

func (c *Controller) defaultVPC() int { return cmp.Or(c.quirks.DefaultVPC, systemVPC) }

// Controller is the stand-in.
type Controller struct {
	URL          string
	passwordFile string

	mu        sync.Mutex
	quirks    Quirks
	intercept func(http.ResponseWriter, *http.Request) bool
	requests  []string
	gets      int
	sessions  map[string]bool
	lastID    int

	servers     map[int]*server
	vpcs        map[int]*vpc
	allocations map[int]*ipamEntry
	subnets     map[int]*ipamEntry
	optionSets  map[int]*optionSet
	vnets       map[int]*vnet
	nats        map[int]*natRule
	acls        map[int]*acl
}

// Start runs a controller until the test ends. It has that many servers, from
// host-1 on, each with the ports eth0 and eth1 on no V-Net.
func Start(t testing.TB, servers int) *Controller {
	c := &Controller{
		passwordFile: filepath.Join(t.TempDir(), "netris-password"), sessions: map[string]bool{}, lastID: 100,
		servers: map[int]*server{}, nats: map[int]*natRule{}, acls: map[int]*acl{},
		vpcs:        map[int]*vpc{systemVPC: {Name: "Default"}},
		optionSets:  map[int]*optionSet{defaultOptions: {Name: "Default", LeaseTime: 86400}},
		allocations: map[int]*ipamEntry{5: {Name: "public", Prefix: netip.MustParsePrefix(cabling.ExternalCIDR), VPC: ref{ID: systemVPC}}},
		subnets:     map[int]*ipamEntry{},
		vnets:       map[int]*vnet{6: {Name: ProvisioningVNet, VPC: ref{ID: systemVPC}, State: "active", Sites: []ref{{ID: SiteID}}, Tags: []string{"site"}, vlan: 6}},
	}
	require.NoError(t, os.WriteFile(c.passwordFile, []byte(Password+"\n"), 0o600))
	for n := range servers {
		c.AddServer(fmt.Sprint("host-", n+1), "eth0", "eth1")
	}
	listener := httptest.NewServer(c.routes())
	t.Cleanup(listener.Close)
	c.URL = listener.URL
	return c
}

// Settings are the driver's, with short pauses.
func (c *Controller) Settings() netris.Settings {
	return netris.Settings{
		URL: c.URL, Username: User, PasswordFile: c.passwordFile, SiteID: SiteID, TenantID: TenantID,
		ProvisioningVNet: ProvisioningVNet, PollInterval: api.Duration(20 * time.Millisecond),
		Accept: fabric.Accept{SharedProvisioningNetwork: true},
	}
}

// Manager is an entry of networkManagers with those settings.
func (c *Controller) Manager(name string) config.NetworkManager {
	settings, _ := json.Marshal(c.Settings()) // They are plain values.
	return config.NetworkManager{Name: name, Driver: config.Driver{Driver: "netris", Settings: settings}}
}

func (c *Controller) lock() (unlock func()) {
	c.mu.Lock()
	return c.mu.Unlock
}

func (c *Controller) newID() int {
	c.lastID++
	return c.lastID
}

// SetQuirks applies to the next requests.
func (c *Controller) SetQuirks(q Quirks) {
	defer c.lock()()
	c.quirks = q
}

// ExpireLogins ends every session.
func (c *Controller) ExpireLogins() {
	defer c.lock()()
	clear(c.sessions)
}

// Intercept has f see each request first. It reports whether it has answered.
func (c *Controller) Intercept(f func(http.ResponseWriter, *http.Request) bool) {
	defer c.lock()()
	c.intercept = f
}

// Requests lists those since it was last called, as "METHOD path".
func (c *Controller) Requests() (requests []string) {
	defer c.lock()()
	requests, c.requests = c.requests, nil
	return requests
}

// Objects lists all that the API can make, as "kind name", in order.
func (c *Controller) Objects() (objects []string) {
	defer c.lock()()
	objects = slices.Concat(names("vpc", c.vpcs), names("allocation", c.allocations), names("subnet", c.subnets),
		names("options", c.optionSets), names("vnet", c.vnets), names("nat", c.nats), names("acl", c.acls))
	slices.Sort(objects)
	return objects
}

type hasName interface{ name() string }

func names[T hasName](kind string, all map[int]T) (list []string) {
	for _, o := range all {
		list = append(list, kind+" "+o.name())
	}
	return list
}
