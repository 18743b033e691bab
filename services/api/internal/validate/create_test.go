package validate

import (
	"encoding/pem"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/pkg/api"
)

func times(n int, item string) string { return "[" + strings.Repeat(item+", ", n-1) + item + "]" }

func TestNewSpecIsRefusedForExactlyItsBadFields(t *testing.T) {
	const attachments = noop + ", networkAttachments: "
	for _, c := range []struct{ kind, spec, want string }{
		{"instance", "hostType: small, " + image, ""},
		{"instance", "", "spec.hostType Required, spec.image Required"},
		{"instance", "hostType: 1, template: other, sshKeys: key, runStrategy: always, restartTrigger: -1, allowReplace: maybe, expiresAt: soon, " + image,
			"spec.hostType Invalid, spec.template Invalid, spec.sshKeys Invalid, spec.runStrategy Invalid, spec.restartTrigger Invalid, spec.allowReplace Invalid, spec.expiresAt Invalid"},
		{"instance", noop + ", reinstallTrigger: 1.5, hostSelector: {rack: null}", "spec.reinstallTrigger Invalid, spec.hostSelector.rack Invalid"},
		{"instance", `hostType: a, image: {url: "oci://registry.example:5000/os@sha256:ab"}`, ""},
		{"instance", `hostType: a, image: {url: "https://i.example/a", checksum: "https://i.example/SUMS", format: raw}`, ""},
		{"instance", `hostType: a, image: {url: "http://i.example/a"}`, "spec.image.checksum Required"},
		{"instance", `hostType: a, image: {url: "file:///etc/passwd", checksum: "ftp://i.example/SUMS"}`, "spec.image.url Invalid, spec.image.checksum Invalid"},
		{"instance", `hostType: a, image: {url: "http://token@i.example/a", checksum: "http:///SUMS"}`, "spec.image.url Invalid, spec.image.checksum Invalid"},
		{"instance", `hostType: a, image: {url: "http://i.example/a b", checksum: abc, checksumType: crc, format: zip}`,
			"spec.image.url Invalid, spec.image.checksum Invalid, spec.image.checksumType Invalid, spec.image.format Invalid"},
		{"instance", `hostType: a, image: {url: "http://i.example/a", checksumType: sha512, checksum: ` + checksum + "}", "spec.image.checksum Invalid"},
		{"instance", imaged + ", userData: " + strings.Repeat("x", 64<<10) + ", sshKeys: " + times(32, publicKey), ""},
		{"instance", imaged + ", userData: " + strings.Repeat("x", 64<<10+1) + ", sshKeys: " + times(33, publicKey), "spec.userData TooLarge, spec.sshKeys TooLarge"},
		{"instance", noop + `, sshKeys: ["", "ssh-rsa AAAA", "no-pty ` + publicKey + `", "` + publicKey + `\n` + publicKey + `"]`,
			"spec.sshKeys[0] Invalid, spec.sshKeys[1] Invalid, spec.sshKeys[2] Invalid, spec.sshKeys[3] Invalid"},
		{"instance", imaged + `, networkData: '{"links": []}'`, ""},
		{"instance", noop + `, networkData: "null", userDataDigest: abc`, "spec.networkData Invalid, spec.userDataDigest NotFound"},
		{"instance", noop + `, expiresAt: "2029-12-31T23:59:59Z"`, "spec.expiresAt Invalid"},
		{"instance", noop + `, expiresAt: "9999-12-31T23:59:59-08:00"`, "spec.expiresAt Invalid"},
		{"instance", noop + `, expiresAt: "2031-01-01T00:00:00Z", deletionProtection: true`, "spec.expiresAt Invalid"},
		{"instance", attachments + "[{subnet: later, address: 1.2.3.4, securityGroups: [later, foreign]}]", ""},
		{"instance", attachments + "[{subnet: front, interface: a, primary: true, address: 10.0.1.2}, {subnet: front, interface: b, address: 10.0.1.254}]", ""},
		{"instance", attachments + "[{subnet: front, primary: true}, {subnet: back}]", "spec.networkAttachments[1].interface Invalid"},
		{"instance", attachments + "[{subnet: front, primary: true}, {subnet: front, tagged: true}]", "spec.networkAttachments[1].interface Invalid"},
		{"instance", attachments + "[{subnet: front, primary: true, bond: {interfaces: [a, b]}}, {subnet: back, tagged: true, interface: b}]", "spec.networkAttachments[1].interface Invalid"},
		{"instance", attachments + "[{subnet: front, bond: {interfaces: [a], mode: round-robin}}]", "spec.networkAttachments[0].bond.interfaces Invalid, spec.networkAttachments[0].bond.mode Invalid"},
		{"instance", attachments + "[{subnet: front, interface: bond0, bond: {interfaces: [a, b]}}]", "spec.networkAttachments[0].bond.interfaces Invalid"},
		{"instance", attachments + `[{subnet: front, bond: {interfaces: [a, a, ""]}}]`, "spec.networkAttachments[0].bond.interfaces[1] Invalid, spec.networkAttachments[0].bond.interfaces[2] Required"},
		{"instance", attachments + "[{subnet: front, bond: {interfaces: " + times(9, "a") + "}}]", "spec.networkAttachments[0].bond.interfaces TooLarge"},
		{"instance", attachments + times(9, "{subnet: front}"), "spec.networkAttachments TooLarge"},
		{"instance", attachments + "[{subnet: Front, interface: a}, {subnet: front}]",
			"spec.networkAttachments[0].subnet Invalid, spec.networkAttachments Invalid"},
		{"instance", attachments + times(2, "{subnet: front, interface: a, primary: true, address: 10.0.1.9}"),
			"spec.networkAttachments[1].interface Invalid, spec.networkAttachments[1].address Invalid, spec.networkAttachments Invalid"},
		{"instance", attachments + "[{subnet: front, securityGroups: [foreign, a, a]}]",
			"spec.networkAttachments[0].securityGroups[0] Invalid, spec.networkAttachments[0].securityGroups[2] Invalid"},

		{"instancepool", "hostSets: [{hostType: a, replicas: 0}], instance: {template: noop}", ""},
		{"instancepool", "", "spec.hostSets Required, spec.instance.image Required"},
		{"instancepool", "hostSets: [{hostType: a}, {hostType: a, replicas: -1}], instance: {template: noop, hostType: b}",
			"spec.hostSets[0].replicas Required, spec.hostSets[1].hostType Invalid, spec.hostSets[1].replicas Invalid, spec.instance.hostType Invalid"},
		{"instancepool", `hostSets: [{hostType: a, replicas: 1}], instance: {template: noop, expiresAt: "2031-01-01T00:00:00Z", networkAttachments: [{subnet: front, address: 10.0.1.9}]}`,
			"spec.instance.expiresAt Invalid, spec.instance.networkAttachments[0].address Invalid"},

		{"virtualnetwork", "ipv4CIDR: 10.0.0.0/16, networkClass: later", ""},
		{"virtualnetwork", `ipv4CIDR: "fd00::/64"`, "spec.ipv4CIDR Invalid"},
		{"virtualnetwork", "ipv4CIDR: 10.0.0.1/16", "spec.ipv4CIDR Invalid"},
		{"virtualnetwork", "ipv4CIDR: 127.0.0.0/24", "spec.ipv4CIDR Invalid"},
		{"subnet", "virtualNetwork: later, ipv4CIDR: 10.0.1.0/30", ""},
		{"subnet", "virtualNetwork: net, ipv4CIDR: 10.0.2.0/31", "spec.ipv4CIDR Invalid"},
		{"subnet", "virtualNetwork: net, ipv4CIDR: 10.0.0.0/15", "spec.ipv4CIDR Invalid"},
		{"subnet", "virtualNetwork: net, ipv4CIDR: 10.0.0.0/23", "spec.ipv4CIDR Conflict"},
		{"subnet", `dnsServers: [1.1.1.1, "::1", dns.example]`, "spec.virtualNetwork Required, spec.ipv4CIDR Required, spec.dnsServers[1] Invalid, spec.dnsServers[2] Invalid"},
		{"securitygroup", "virtualNetwork: net, ingress: [{protocol: tcp, portFrom: 1, portTo: 65535, cidr: 0.0.0.0/0}, {protocol: udp}], egress: [{protocol: all}]", ""},
		{"securitygroup", `virtualNetwork: net, ingress: [{protocol: gre, cidr: ""}, {protocol: icmp, portTo: 8}, {protocol: tcp, portFrom: 22}, null]`,
			"spec.ingress[0].protocol Invalid, spec.ingress[0].cidr Invalid, spec.ingress[1].portFrom Invalid, spec.ingress[2].portTo Required, spec.ingress[3] Invalid"},
		{"securitygroup", "virtualNetwork: net, egress: [{protocol: tcp, portFrom: 0, portTo: 0}, {protocol: udp, portFrom: 9, portTo: 8}]",
			"spec.egress[0].portFrom Invalid, spec.egress[0].portTo Invalid, spec.egress[1].portTo Invalid"},
		{"securitygroup", "virtualNetwork: net, ingress: " + times(257, "{protocol: all}"), "spec.ingress TooLarge"},
		{"externalip", "", ""},
		{"externalipattachment", "externalIP: a, endpoint: {subnet: front, address: 10.0.1.200}", ""},
		{"externalipattachment", "externalIP: a", "spec.instance Required"},
		{"externalipattachment", "instance: a, endpoint: {}", "spec.externalIP Required, spec.endpoint Invalid"},
		{"natgateway", "virtualNetwork: net, externalIP: b", "spec.virtualNetwork Conflict"},

		{"host", "cordoned: true", "spec.enrol Required"},
		{"host", "enrol: wipe", "spec.enrol Invalid, spec.hostType Required, spec.bmc Required"},
		{"host", `enrol: erase, hostType: a, bmc: {address: "ipmi://a", caBundle: b}`, "spec.bmc.credentialsSecret Required, spec.bmc.caBundle Invalid, spec.ports Required"},
		{"host", `enrol: erase, hostType: a, bmc: {address: a, credentialsSecret: b}, ports: [{mac: "02-00-00-00-00-0A"}, {mac: "0200.0000.000a", switch: c}, {mac: "ff:ff:ff:ff:ff:ff"}]`,
			"spec.ports[1].mac Invalid, spec.ports[1].switchPort Required, spec.ports[2].mac Invalid, spec.bmc.address Invalid"},
		{"tenant", "quota: {instance: 0, Subnet: 5}", ""},
		{"tenant", "quota: {instances: 1, Host: 1, Subnet: -1, natgateway: 1, NATGateway: 2}",
			"spec.quota.instances UnknownField, spec.quota.Host UnknownField, spec.quota.Subnet Invalid, spec.quota.natgateway Invalid"},
		{"networkclass", "k8sManager: ovn", ""},
		{"networkclass", "default: true", "spec.fabricManager Required, spec.default Conflict"},
		{"networkclass", "fabricManager: ovn, k8sManager: absent", "spec.fabricManager Invalid, spec.k8sManager Invalid"},
		{"externalippool", "cidrs: [198.51.100.7/32]", ""},
		{"externalippool", "cidrs: [192.0.2.128/25, 198.51.100.0/24, 198.51.100.7/32]", "spec.cidrs[0] Conflict, spec.cidrs[2] Invalid"},
		{"healthpolicy", "strategy: reboot, maxUnhealthy: 0, unhealthyConditions: [{type: Healthy, status: Unknown, timeout: 5m}]", ""},
		{"healthpolicy", "", "spec.strategy Required"},
		{"healthpolicy", "strategy: reboot, maxUnhealthy: 101%, retryLimit: 0, timeout: 5, unhealthyConditions: [{type: Helthy, status: false, timeout: -1s}]",
			"spec.maxUnhealthy Invalid, spec.retryLimit Invalid, spec.timeout Invalid, spec.unhealthyConditions[0].type Invalid, spec.unhealthyConditions[0].status Invalid, spec.unhealthyConditions[0].timeout Invalid"},
	} {
		decision := newWorld(t).apply(c.kind+" new", "spec: {"+c.spec+"}")
		assert.ElementsMatch(t, split(c.want), faults(decision), "%s %.200s: %v", c.kind, c.spec, decision.Problems)
	}
}

func TestMetadataMustFitTheSubjectAndTheLimits(t *testing.T) {
	var many []string
	for i := range 65 {
		many = append(many, fmt.Sprintf("k%d: v", i))
	}
	for data, want := range map[string]string{
		"{apiVersion: metalbus.io/v1, kind: ExternalIP, metadata: {name: a, tenant: demo, labels: {example.com/a: b}}}": "",
		"{apiVersion: v1, kind: Subnet, metadata: {name: b, tenant: other}}":                                            "apiVersion Invalid, kind Invalid, metadata.name Invalid, metadata.tenant Invalid",

		"metadata: {uid: earlier}":                                              "metadata.uid Conflict",
		"metadata: {generation: 1}":                                             "metadata.generation Conflict",
		"metadata: {labels: {a: b c, -a: b}, annotations: {a/b/c: d}}":          "metadata.labels.a Invalid, metadata.labels.-a Invalid, metadata.annotations.a/b/c Invalid",
		"metadata: {labels: {" + strings.Join(many, ", ") + "}}":                "metadata.labels TooLarge",
		"metadata: {annotations: {a: " + strings.Repeat("x", 64<<10) + "}}":     "metadata.annotations TooLarge",
		"metadata: {annotations: {a: '" + strings.Repeat("<", 60<<10) + "'}}":   "data TooLarge",
		`{"spec": {"pool": "a", "pool": "b"}}`:                                  "spec.pool Invalid",
		`{"Spec": {}}`:                                                          "Spec UnknownField",
		`{"spec": 1, "metadata": []}`:                                           "spec Invalid, metadata Invalid",
		`{"status": ` + strings.Repeat("[", 15) + strings.Repeat("]", 15) + "}": "",
		`{"status": ` + strings.Repeat("[", 16) + strings.Repeat("]", 16) + "}": "data TooLarge",
	} {
		assert.ElementsMatch(t, split(want), faults(newWorld(t).apply("externalip a", data)), "%.200s", data)
	}
	assert.Equal(t, []string{"metadata.name Forbidden"}, faults(newWorld(t).apply("tenant fleet", "spec: {}")))
}

func TestMessagesSayWhatToDo(t *testing.T) {
	attach := func(address string) string {
		return noop + ", networkAttachments: [{subnet: front, address: " + address + "}]"
	}
	for _, c := range []struct{ kind, spec, want string }{
		{"instance", noop + ", sshKey: []", `did you mean "sshKeys"`},
		{"instance", noop + ", user_data: x", `did you mean "userData"`},
		{"instance", noop + ", HOSTTYPE: x", `did you mean "hostType"`},
		{"instance", attach("10.0.2.9"), "outside subnet front (10.0.1.0/24)"},
		{"instance", attach("10.0.1.1"), "is the gateway"},
		{"instance", attach("10.0.1.255"), "broadcast"},
		{"subnet", "cidr: 10.0.0.0/24", `did you mean "ipv4CIDR"`},
		{"subnet", "virtualNetwork: net, ipv4CIDR: 10.0.2.7/24", "did you mean 10.0.2.0/24"},
		{"subnet", "virtualNetwork: net, ipv4CIDR: 10.0.1.0/25", "overlaps subnet front"},
		{"networkclass", "fabricManager: netris", "no manager netris with the role fabric is configured (there are: linux)"},
		{"healthpolicy", "strategy: Reboot", "notify, reboot, replace, external-baremetal"},
	} {
		problems := newWorld(t).apply(c.kind+" new", "spec: {"+c.spec+"}").Problems
		require.NotEmpty(t, problems, c.spec)
		assert.Contains(t, problems[0].Message, c.want)
	}
}

func TestDefaults(t *testing.T) {
	for _, c := range []struct{ kind, spec, want string }{
		{"instance", noop, `{"hostType": "small", "template": "noop", "runStrategy": "Always",
			"networkAttachments": [{"subnet": "default", "primary": true, "securityGroups": ["default"]}]}`},
		{"instance", noop + ", networkAttachments: [{subnet: front}]", `{"hostType": "small", "template": "noop", "runStrategy": "Always",
			"networkAttachments": [{"subnet": "front", "primary": true}]}`},
		{"subnet", "virtualNetwork: net, ipv4CIDR: 10.0.2.0/24", `{"virtualNetwork": "net", "ipv4CIDR": "10.0.2.0/24", "dhcp": true}`},
		{"healthpolicy", "strategy: notify", `{"strategy": "notify", "maxUnhealthy": "100%", "retryLimit": 1, "timeout": "10m0s",
			"unhealthyConditions": [{"type": "Healthy", "status": "False", "reason": "CriticalError"}]}`},
	} {
		assert.JSONEq(t, c.want, encode(t, part(newWorld(t).must(c.kind+" new", "spec: {"+c.spec+"}").Object, "Spec").Interface()))
	}
}

func TestKeysAreNormalisedHoweverTheyWereSaved(t *testing.T) {
	for given, want := range map[string]string{
		publicKey + "\r\n":                        publicKey,
		"\ufeff  " + publicKey + " me@host \t\n":  publicKey + " me@host",
		publicKey + ` Zoë's "key": #2,  a=b`:      publicKey + ` Zoë's "key": #2,  a=b`,
		publicKey + " a\u2028b\x00":               publicKey + " a b",
		strings.Replace(publicKey, " ", "\t ", 1): publicKey,
	} {
		w := newWorld(t)
		w.must("instance a", encode(t, api.Instance{Spec: api.InstanceSpec{HostType: "a", Image: &api.Image{URL: "oci://r.example/a"}, SSHKeys: []string{given}}}))
		assert.Equal(t, []string{want}, w.instance("a").Spec.SSHKeys)
	}
}

func TestSecretIsNeverRepeatedWhateverFieldItIsIn(t *testing.T) {
	block, err := ssh.MarshalPrivateKey(secretKey, "")
	require.NoError(t, err)
	private := string(pem.EncodeToMemory(block))
	for secret, telltale := range map[string]string{private: strings.Split(private, "\n")[1][:20], "https://me:hunter2@i.example/a": "hunter2"} {
		for _, c := range []struct{ kind, data string }{
			{"instance", `{"spec": {"hostType": $, "template": $, "sshKeys": [$], "runStrategy": $, "expiresAt": $, "userDataDigest": $, "restartTrigger": $}}`},
			{"instance", `{"spec": {"image": {"url": $, "checksum": $, "format": $}, "networkAttachments": [{"subnet": $, "address": $}], "networkData": $}}`},
			{"instance", `{$: 1, $: 2, "kind": $, "metadata": {"name": $, "uid": $, "labels": {$: "a"}, "owner": {"kind": $, "name": $}}}`},
			{"instance", `{"spec": {"hostType": "a", "template": "noop", "templateParameters": {"userData": $}}}`},
			{"externalip", `{"metadata": {"annotations": {"note": $}}}`},
			{"networkclass", `{"spec": {"fabricManager": $}}`},
			{"tenant", `{"spec": {"quota": {$: 1}}}`},
		} {
			w := newWorld(t)
			w.operator = true
			decision := w.apply(c.kind+" a", strings.ReplaceAll(c.data, "$", encode(t, secret)))
			assert.NotEmpty(t, decision.Problems, c.data)
			assert.NotContains(t, encode(t, decision.Problems), telltale)
		}
		stored := newWorld(t).must("instance a", encode(t, api.Instance{Spec: api.InstanceSpec{HostType: "a", Image: &api.Image{URL: "oci://r.example/a"}, UserData: secret}}))
		assert.Equal(t, []string{secret}, stored.Secrets)
		assert.NotContains(t, encode(t, stored.Object), telltale)
	}
}

func TestProblemsOfOneRequestAreBounded(t *testing.T) {
	decision := newWorld(t).apply("instance a", `{"spec": {"sshKeys": `+times(5_000, "0")+"}}")
	assert.Len(t, decision.Problems, problem.Most)
}

func TestQuotaCountsOnlyNewResources(t *testing.T) {
	w := newWorld(t)
	w.Limits = &limits{quota: 1, budget: 1 << 30}
	w.must("externalip a", "spec: {}")
	assert.Equal(t, []string{"kind QuotaExceeded"}, faults(w.apply("externalip b", "spec: {}")))
	w.must("tenant demo", "spec: {quota: {externalip: 2}}")
	w.must("externalip b", "spec: {}")
	w.must("tenant demo", "spec: {quota: {ExternalIP: 0}}")
	assert.Equal(t, events.ResultUpdated, w.must("externalip b", "metadata: {labels: {a: b}}").Result)
}
