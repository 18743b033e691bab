package validate

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/pkg/api"
)

func TestInputThatWouldNotDoWhatItSaysIsRefused(t *testing.T) {
	given := "hostType: a, " + image
	at := func(url string) string { return `hostType: a, image: {url: "` + url + `", checksum: ` + checksum + "}" }
	with := func(fields string) string { return `hostType: a, image: {url: "http://i.example/a", ` + fields + "}" }
	for spec, want := range map[string]string{
		at("http://i.example/a.raw.XZ?signed=1"):                        "spec.image.url",
		at("http://i.example/a.gz/a.img?name=a.gz"):                     "",
		at("oci://r.example/os:13"):                                     "spec.image.checksum",
		with(`checksum: "sha256:` + checksum + `"`):                     "",
		with(`checksum: "sha512:` + checksum + `"`):                     "spec.image.checksum",
		with(`checksum: "sha256:` + checksum + `", checksumType: md5`):  "spec.image.checksum",
		with(`checksum: "http://i.example/SUMS", checksumType: sha512`): "spec.image.checksumType",
		with(`checksum: "oci://r.example/sums"`):                        "spec.image.checksum",

		given + `, networkData: '{"version": 2, "ethernets": {}}'`:                       "spec.networkData",
		given + `, networkData: '{"links": [], "networks": [{"link": "a"}]}'`:            "spec.networkData",
		given + `, networkData: '{"links": [{"id": "a"}], "networks": [{"link": "a"}]}'`: "",
		given + `, networkDataSecret: {name: boot, key: netplan}`:                        "spec.networkDataSecret",
		given + `, networkDataSecret: {name: boot, key: later}`:                          "",
		given + `, userData: "\ufeff#cloud-config"`:                                      "spec.userData",
		given + ", templateParameters: {a: b}":                                           "spec.templateParameters",

		noop + ", " + image: "spec.image",
		noop + `, userData: x, networkDataSecret: {name: a, key: b}, sshKeys: ["` + publicKey + `"]`: "spec.sshKeys spec.userData spec.networkDataSecret",
	} {
		w := newWorld(t)
		w.must("secret boot", `spec: {data: {netplan: "network: {version: 2}"}}`)
		var fields []string
		for _, problem := range w.apply("instance a", "spec: {"+spec+"}").Problems {
			fields = append(fields, problem.Field)
		}
		assert.Equal(t, want, strings.Join(fields, " "), spec)
	}
}

func TestChecksumWithItsTypeInFrontIsTheSameChecksum(t *testing.T) {
	w := newWorld(t)
	w.must("instance a", "spec: {hostType: a, "+image+"}")
	assert.Empty(t, w.must("instance a", "spec: {hostType: a, "+strings.Replace(image, checksum, `"SHA256:`+checksum+`"`, 1)+"}").What)
}

func TestInstanceThatAnEarlierReleaseAcceptedCanStillBeStopped(t *testing.T) {
	w := newWorld(t)
	w.must("instance a", "spec: {hostType: a, "+image+"}")
	w.instance("a").Spec.Image = &api.Image{URL: "http://i.example/a.gz", Checksum: checksum}
	spec := `spec: {hostType: a, image: {url: "http://i.example/a.gz", checksum: ` + checksum + "}, "
	w.must("instance a", spec+"runStrategy: Halted}")
	assert.NotEmpty(t, w.apply("instance a", spec+"reinstallTrigger: 1}").Problems)
}
