package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/pkg/api"
)

const debianImage = "kind: Image\nmetadata: {name: debian}\nspec: {url: 'oci://registry.example/debian:13', user: debian, deprecated: true}"

func TestCreatePublicTakesAnImageByNameAndOpensOnlySSH(t *testing.T) {
	_, demo, operator := newConsoles(t)
	operator.ok("apply -f -", debianImage, "kind: HostType\nmetadata: {name: small}\nspec: {cpus: 8}")
	line := "create instance a --image debian --public --user-data - --type "

	assert.Contains(t, demo.fails(exitRejected, line+"smal", "#cloud-config"), "there are: small")
	assert.Contains(t, demo.fails(exitUsage, line+"small", "\x1f\x8b"), "UTF-8")
	demo.fails(exitRejected, "get securitygroup public-ssh")

	_, stderr := demo.start(line+"small", "#cloud-config").end(0)
	assert.Contains(t, stderr, "warning: instance a: spec.image.name: the Image debian is deprecated")
	made := fetched[api.Instance](demo, "instance a").Spec
	assert.Equal(t, "oci://registry.example/debian:13", made.Image.URL)
	assert.True(t, made.AutoExternalIP)
	assert.NotEmpty(t, made.UserDataDigest)
	assert.Equal(t, []string{"default", "public-ssh"}, made.NetworkAttachments[0].SecurityGroups)
	assert.Equal(t, []api.Rule{{Protocol: "tcp", PortFrom: 22, PortTo: 22}}, fetched[api.SecurityGroup](demo, "securitygroup public-ssh").Spec.Ingress)

	_, stderr = demo.start("create instance b --type small --image debian --public").end(0)
	assert.Contains(t, stderr, "without --ssh-key")
	demo.ok("apply -f -", "kind: SecurityGroup\nmetadata: {name: public-ssh}\nspec: {virtualNetwork: default}")
	assert.Contains(t, demo.fails(exitRejected, "create instance c --type small --image debian --public"), "port 22")
	assert.Contains(t, demo.fails(exitRejected, "create instance c --type small --image debian --subnet absent"), "absent")
}

func TestCreateTakesSecurityGroupsThatExist(t *testing.T) {
	_, demo, _ := newConsoles(t)
	demo.ok("apply -f -", debianImage, "{kind: SecurityGroup, metadata: {name: web}, spec: {virtualNetwork: default}}")
	const line = " --type small --image debian --security-group "
	assert.Equal(t, "metalbus: securitygroup wbe does not exist in tenant demo (NotFound)\n", demo.fails(exitRejected, "create instance a"+line+"wbe"))
	demo.ok("create instance a" + line + "web")
	demo.ok("create instance b" + line + "web --public")
	assert.Equal(t, []string{"web"}, fetched[api.Instance](demo, "instance/a").Spec.NetworkAttachments[0].SecurityGroups)
	assert.Equal(t, []string{"web", "public-ssh"}, fetched[api.Instance](demo, "instance/b").Spec.NetworkAttachments[0].SecurityGroups)
}

func TestFormatGoesOnlyWithAnImagesURL(t *testing.T) {
	_, demo, _ := newConsoles(t)
	const line = "create instance a --type small --image "
	assert.Contains(t, demo.fails(exitUsage, line+"debian --format raw"), "--format needs --image with a URL")
	assert.Contains(t, demo.fails(exitRejected, line+"https://images.example/a.img --format zip"), "spec.image.format")
	demo.ok(line + "https://images.example/a.img --format raw")
	assert.Equal(t, "raw", fetched[api.Instance](demo, "instance a").Spec.Image.Format)
}

func TestARolloutWritesTheRecordedImageIfTheImageWasDeleted(t *testing.T) {
	_, demo, operator := newConsoles(t)
	operator.ok("apply -f -", debianImage)
	demo.ok("apply -f -", "kind: InstancePool\nmetadata: {name: p}\nspec: {hostSets: [{hostType: small, replicas: 0}], instance: {image: {name: debian}}}")
	operator.ok("delete image debian")
	_, stderr := demo.start("rollout p").end(0)
	assert.Contains(t, stderr, "has been deleted")
	assert.Equal(t, "oci://registry.example/debian:13", fetched[api.InstancePool](demo, "instancepool p").Spec.Instance.Image.URL)
}

func TestATenantsImageHidesTheOperatorsAndMayFollowItsUserInAManifest(t *testing.T) {
	_, demo, operator := newConsoles(t)
	operator.ok("apply -f -", debianImage)
	assert.Contains(t, demo.ok("describe image debian"), "fleet")

	demo.ok("apply -f -", "kind: Instance\nmetadata: {name: a}\nspec: {hostType: small, image: {name: debian}}", strings.Replace(debianImage, ":13", ":mine", 1))
	assert.Equal(t, "oci://registry.example/debian:mine", fetched[api.Instance](demo, "instance a").Spec.Image.URL)
	listed := fetched[[]api.CatalogImage](demo, "images")
	require.Len(t, listed, 1)
	assert.Equal(t, "demo", listed[0].Metadata.Tenant)
	assert.Equal(t, api.Fleet, fetched[api.CatalogImage](operator, "image debian").Metadata.Tenant)
}

func TestSSHGoesToTheExternalAddressAsTheImagesUserUnderAKeyOfThisInstall(t *testing.T) {
	i := &api.Instance{Spec: api.InstanceSpec{Image: &api.Image{User: "debian"}}}
	i.Metadata.UID = "u1"
	i.Status = api.InstanceStatus{PrimaryAddress: "10.0.0.2", ExternalAddress: "192.0.2.1", Install: &api.Install{Serial: 2}}
	line := func(r sshRun) string {
		args, err := r.arguments(i, time.Now())
		if err != nil {
			return err.Error()
		}
		return strings.Join(args, " ")
	}
	assert.Equal(t, "-o HostKeyAlias=metalbus-u1-2 -l debian 192.0.2.1 -v uptime", line(sshRun{extra: []string{"-v", "uptime"}}))
	assert.Equal(t, "-o HostKeyAlias=metalbus-u1-2 -l root 10.0.0.2", line(sshRun{private: true, user: "root"}))
	i.Status.Phase, i.Status.Rescue = api.PhaseRescue, &api.Rescue{Serial: 3}
	assert.Equal(t, "-o HostKeyAlias=metalbus-u1-2-rescue-3 -l root 192.0.2.1", line(sshRun{}))
	i.Status.Phase = api.PhaseStopped
	assert.Contains(t, line(sshRun{}), "metalbus start")
}
