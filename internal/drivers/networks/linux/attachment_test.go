//go:build linux

package linux

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/linux/internal/nft"
)

// An attachment that is not known again is made anew, which cuts its connections.
func TestAnAttachmentOfAnEarlierReleaseIsKnownAgain(t *testing.T) {
	d, err := New(switchedSettings(), zap.NewNop())
	require.NoError(t, err)
	link := portOn("10.0.0.0/16", "10.0.0.0/24", true)
	link.SwitchName = "Leaf-2"
	want := d.attachmentOf(fabric.Wiring{HostID: "h"}, link, link.Untagged())

	found, ok := parseAttachment("n", nft.Element{Key: []byte("mbus-v0gt731rko\x00\x52\x54\x00\x00\x00\x01\x00\x00"), Comment: "s 10.0.0.2 lakk09j4u 7otrqhe98"})
	require.True(t, ok)
	assert.Equal(t, want, found)
	assert.Equal(t, "guard-525400000001", found.chain("guard"))
}

func TestOnlyARuleForDNSBeyondTheNetworkLetsQueriesOut(t *testing.T) {
	n := fabric.Network{CIDR: cidr("10.0.0.0/16"), CIDR6: cidr("fd00::/56")}
	for r, want := range map[fabric.Rule]bool{
		{Protocol: "all", Peer: cidr("::/0")}:                                    true,
		{Protocol: "udp", PortFrom: 53, PortTo: 53, Peer: cidr("192.0.2.53/32")}: true,
		{Protocol: "udp", PortFrom: 54, PortTo: 99, Peer: cidr("0.0.0.0/0")}:     false,
		{Protocol: "tcp", Peer: cidr("0.0.0.0/0")}:                               false,
		{Protocol: "all", Peer: cidr("10.0.1.0/24")}:                             false,
		{Protocol: "all", Peer: n.CIDR6}:                                         false,
		{Protocol: "all", Group: "web"}:                                          false,
	} {
		assert.Equal(t, want, letsQueriesOut(r, n), "%+v", r)
	}
}
