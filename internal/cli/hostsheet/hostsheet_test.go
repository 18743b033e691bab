package hostsheet

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

func read(text string) (*Sheet, error) {
	return Read(strings.NewReader(text), Defaults{Protocol: "redfish", HostType: "small"})
}

func TestSheetReadsTheSameHoweverItWasSaved(t *testing.T) {
	const plain = "name,bmc,username,password,mac,switch,switch port,rack\nr7-01,bmc.example,root,\"a,b;c\",52:54:00:0a:0b:0c,leaf-1,Eth1/1,R7\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(
		"name\tbmc\tnote\tusername\tpassword\tmac\tswitch\tswitch port\track\r\nr7-01\tbmc.example\t\troot\ta,b;c\t52:54:00:0a:0b:0c\tleaf-1\tEth1/1\tR7\r\n")
	require.NoError(t, err)
	want := Row{
		Name: "r7-01", HostType: "small", BMC: resource.BMCAddress{Host: "bmc.example", Port: "443"}, Username: "root", Password: "a,b;c",
		Ports: []api.HostPort{{MAC: "52:54:00:0a:0b:0c", Switch: "leaf-1", SwitchPort: "Eth1/1"}}, Labels: map[string]string{"rack": "R7"},
	}
	for name, text := range map[string]string{
		"plain": plain, "Excel's UTF-8": "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"), "Excel's Unicode text": wide,
		"a Mac's line ends": strings.ReplaceAll(plain, "\n", "\r"), "spaces": strings.NewReplacer(",b;", ",b;", ",", ", ").Replace(plain),
		"a vendor's": "sep=;\n19\" rack, order 4711;;\n;;\nHostname;Serial No.;iDRAC IP;iDRAC MAC;iDRAC User;iDRAC Password;OS Password;NIC 1 MAC;NIC 1 Switch;Port;MAC 2;Rack;Notes\n" +
			"R7_01;X1;BMC.example;02:00:00:00:00:01;root;\"a,b;c\";other;5254.000A.0B0C;leaf-1;Eth1/1;n/a;R7;2.5\" disks, gr\xfcn\n;;;;\n",
	} {
		sheet, err := read(text)
		require.NoError(t, err, name)
		require.Len(t, sheet.Rows, 1, name)
		sheet.Rows[0].Line = 0
		assert.Equal(t, want, sheet.Rows[0], name)
	}
}

func TestPortsGoByTheirNumbersAndNotByTheirColumns(t *testing.T) {
	sheet, err := read("name,bmc,mac 10,PXE MAC 2,mac\na,a.example,020000000010,020000000002,020000000001")
	require.NoError(t, err)
	assert.Equal(t, []api.HostPort{{MAC: "02:00:00:00:00:01"}, {MAC: "02:00:00:00:00:02", Provisioning: true}, {MAC: "02:00:00:00:00:10"}}, sheet.Rows[0].Ports)
}

func TestEverySpellingOfAMACIsReadAndNoPartOfOne(t *testing.T) {
	for _, text := range []string{
		"00:1B:2C:03:4E:5F", "00-1b-2c-03-4e-5f", "001b.2c03.4e5f", "001b-2c03-4e5f", "001b2c-034e5f", "001B2C034E5F", "00 1b 2c 03 4e 5f",
		"0:1b:2c:3:4e:5f", "0x001b2c034e5f", "'001b2c034e5f", "00–1b–2c–03–4e–5f",
	} {
		assert.Equal(t, "00:1b:2c:03:4e:5f", parseMAC(text), text)
	}
	for _, text := range []string{"", "1b2c034e5f", "00:1b:2c:03:4e", "00:1b:2c:03:4e:5f:60", "001:b:2c:03:4e:5f", "00:1b:2c:03:4e:5g", "001b2c034e5f 001b2c034e60"} {
		assert.Empty(t, parseMAC(text), text)
	}
}

func TestBadRowIsNamedWithoutRepeatingItsCells(t *testing.T) {
	const head = "Rack 7\nname,bmc,username,password,mac,switch port\na,a.example,root,x,52:54:00:00:00:01,p1\n"
	for row, want := range map[string]string{
		"b,b.example,root,hunter,2,52:54:00:00:00:02,p2": "more cells than the header",
		"b,b.example,root,x,hunter":                      "mac: must be one MAC address",
		"b,redfish://root:hunter@b.example,root,x":       "bmc: must hold no login",
		"hunter!,b.example,root,x":                       "name: must be",
		"b,,root,hunter":                                 "bmc: is missing",
		"b,b.example,,hunter":                            "username: is missing",
		"b,b.example,root,hunter\xe4":                    "password: is not UTF-8",
		"b,b.example,root,x,5.25E+11":                    "mac: the spreadsheet has made",
		"b,b.example,root,x,52:54:00:00:00:02,02-Jan":    "switch port: the spreadsheet has made",
		"b,b.example,root,x,,p2":                         "mac: is empty",
		"A,b.example,root,x":                             "the name of row 3",
		"b,https://A.example:443/,root,x":                "the BMC of row 3",
		"b,b.example,root,x,525400000001":                "the MAC address of row 3",
		"b,b.example,root,x,525400000002,P1":             "the switch port of row 3",
	} {
		sheet, err := read(head + row)
		require.NoError(t, err, row)
		require.Len(t, sheet.Rows, 2, row)
		problems := strings.Join(sheet.Rows[1].Problems, "\n")
		assert.Empty(t, sheet.Rows[0].Problems, row)
		assert.Equal(t, 4, sheet.Rows[1].Line, row)
		assert.Contains(t, problems, want, row)
		assert.NotContains(t, problems, "hunter", row)
	}
}

func TestFileThatCouldBeMisreadIsRefusedWhole(t *testing.T) {
	for text, want := range map[string]string{
		"a,a.example,root,hunter\n":                         "has no header",
		"name,bmc\n":                                        "no row below",
		"name,bmc,ipmi address\na,b,c\n":                    `"bmc" and "ipmi address" both give the bmc`,
		"name,bmc,mac 1,switch 2\na,b,c,d\n":                `"switch 2" belongs to no port`,
		"name,bmc,notes\na,a.example,\"hunter\nb,b.example": "row 2: a cell starts with a quote",
		"PK\x03\x04":                                        "save it as CSV",
	} {
		_, err := read(text)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter")
	}
}
