package flat

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"golang.org/x/text/encoding/unicode"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabrictest"
	"github.com/metalbus/metalbus/internal/sim/cabling"
)

func newDriver(t *testing.T) *Driver {
	d, err := New(Settings{LeaseFile: filepath.Join(t.TempDir(), "dnsmasq.leases")}, zap.NewNop())
	require.NoError(t, err)
	return d
}

func TestConformance(t *testing.T) {
	fabrictest.Run(t, func(t *testing.T) (fabric.Networks, []cabling.Host) {
		return newDriver(t), cabling.Hosts(fabrictest.Hosts, fabrictest.PortsPerHost)
	})
}

func TestItSaysThatItIsolatesNothing(t *testing.T) {
	assert.Equal(t, fabric.Traits{Enforcement: fabric.Nowhere, Isolates: false, SiteAddresses: true}, newDriver(t).Traits())
}

func TestTheLeaseFileIsRequired(t *testing.T) {
	_, err := New(Settings{}, zap.NewNop())
	assert.ErrorContains(t, err, "leaseFile")
}

func TestAMissingFileIsNotAnEmptyOne(t *testing.T) {
	d := newDriver(t)
	_, err := d.Leases(t.Context())
	require.ErrorIs(t, err, fs.ErrNotExist)
	assert.ErrorContains(t, err, d.leaseFile)

	require.NoError(t, os.WriteFile(d.leaseFile, nil, 0o600))
	leases, err := d.Leases(t.Context())
	require.NoError(t, err)
	assert.Empty(t, leases)
}

func TestAFileSavedByAnEditorIsRead(t *testing.T) {
	d := newDriver(t)
	require.NoError(t, os.WriteFile(d.leaseFile, []byte("\ufeff0 52:54:00:00:00:0a 10.0.0.5 * *\r\n\r\n"), 0o600))
	leases, err := d.Leases(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []fabric.Lease{{MAC: "52:54:00:00:00:0a", Address: "10.0.0.5", Mark: "0 10.0.0.5"}}, leases)
}

func TestAHalfWrittenFileIsReadAgain(t *testing.T) {
	reads := []string{"", "first\n", "first\nsecond\n", "first\nsecond\n"}
	text, err := readSettled(t.Context(), func() ([]byte, error) {
		next := reads[0]
		reads = reads[1:]
		return []byte(next), nil
	})
	require.NoError(t, err)
	assert.Equal(t, "first\nsecond\n", string(text))
}

func TestOnlyLiveEthernetLeasesAreListed(t *testing.T) {
	const mac = "52:54:00:00:00:0a"
	for name, c := range map[string]struct {
		text string
		want []string
	}{
		"plain":           {"2000 " + mac + " 10.0.0.5 web 01:" + mac + "\n", []string{"10.0.0.5"}},
		"infinite":        {"0 " + mac + " 10.0.0.5 * *\n", []string{"10.0.0.5"}},
		"expired":         {"1000 " + mac + " 10.0.0.5 * *\n", nil},
		"upper case":      {"2000 52-54-00-00-00-0A 10.0.0.5 * *\n", []string{"10.0.0.5"}},
		"dotted":          {"2000\t5254.0000.000a  10.0.0.5 * *", []string{"10.0.0.5"}},
		"cut short":       {"2000 " + mac + " 10.0.0.5", nil},
		"bad expiry":      {"soon " + mac + " 10.0.0.5 * *\n", nil},
		"other hardware":  {"2000 06-" + mac + " 10.0.0.5 * *\n", nil},
		"DHCPv6":          {"duid 00:01:00:01:2c:00:00:01:" + mac + "\n2000 1234567 2001:db8::5 web 00:01:00:01\n", nil},
		"after odd lines": {"# note\nvendorclass 10.0.0.5 75:64\n\x00\x00\n2000 " + mac + " 10.0.0.5 * *\n", []string{"10.0.0.5"}},
		"latest last":     {"3000 " + mac + " 10.0.0.6 * 01\n2000 " + mac + " 10.0.0.5 * 02\n", []string{"10.0.0.5", "10.0.0.6"}},
		"bad address, for ip-discovery to report": {"2000 " + mac + " 10.0.0.500 * *\n", []string{"10.0.0.500"}},
	} {
		t.Run(name, func(t *testing.T) {
			var addresses []string
			for _, lease := range parseLeases(c.text, time.Unix(1000, 0)) {
				assert.Equal(t, mac, lease.MAC)
				addresses = append(addresses, lease.Address)
			}
			assert.Equal(t, c.want, addresses)
		})
	}
}

func read(t *testing.T, text string) ([]fabric.Lease, error) {
	d := newDriver(t)
	require.NoError(t, os.WriteFile(d.leaseFile, []byte(text), 0o600))
	return d.Leases(t.Context())
}

func TestAnotherServersFileIsRefusedByName(t *testing.T) {
	for text, name := range map[string]string{
		"# The format of this file is documented in the dhcpd.leases(5) manual page.\n":     "ISC dhcpd",
		"lease 10.0.0.5 {\n  ends 4 2026/12/31 10:00:00;\n  binding state active;\n}\n":     "ISC dhcpd",
		"address,hwaddr,client_id,valid_lifetime,expire,subnet_id\n":                        "Kea",
		"# br-lan 52540000000a ipv4 web 1800000000 a000005 32 10.0.0.5/32\n10.0.0.5\tweb\n": "odhcpd",
		`[{"ip-address": "10.0.0.5", "mac-address": "52:54:00:00:00:0a"}]`:                  "libvirt",
		"dhcp-range=10.0.0.100,10.0.0.199\n":                                                "EXPIRY MAC ADDRESS",
		"\x00\x00\x00\x00\x6b\x36\x1e\x00":                                                  "EXPIRY MAC ADDRESS",
	} {
		_, err := read(t, text)
		assert.ErrorContains(t, err, name)
	}
}

func TestEncodingAndLineEndsChangeNothing(t *testing.T) {
	const text = "0 52:54:00:00:00:0a 10.0.0.5 * *\n0 52:54:00:00:00:0b 10.0.0.6 * *\n"
	want, err := read(t, text)
	require.NoError(t, err)
	require.Len(t, want, 2)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	for _, saved := range []string{wide, strings.ReplaceAll(text, "\n", "\r")} {
		leases, err := read(t, saved)
		require.NoError(t, err)
		assert.Equal(t, want, leases)
	}
}

func TestVendorClassTellsTheFirmwaresLease(t *testing.T) {
	leases, err := read(t, "0 52:54:00:00:00:0a 10.0.0.5 * *\n0 52:54:00:00:00:0b 10.0.0.6 * *\n"+
		"vendorclass 10.0.0.5 50:58:45:43:6c:69:65:6e:74:3a\nvendorclass 10.0.0.6 75:64:68:63:70\n")
	require.NoError(t, err)
	assert.Equal(t, []bool{true, false}, []bool{leases[0].Firmware, leases[1].Firmware})
}
