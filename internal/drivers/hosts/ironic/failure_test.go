package ironic

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestAFailureHasTheTrueCauseAndBlameInWordsOfOurOwn(t *testing.T) {
	const (
		url     = "http://10.0.0.1/checksum-test.img"
		prepare = "Failed to prepare to deploy: "
		agent   = "Deploy step deploy.write_image failed on node 1. "
		qemu    = agent + "Writing image to device /dev/sda failed with exit code 1. stdout: . stderr: qemu-img: "
		notOK   = " failed, reason: Got HTTP code 404 instead of 200 in response to HEAD request."
	)
	for detail, want := range map[string]backend.Failure{
		prepare + "Validation of image href " + url + notOK:                                                       {Cause: "check its URL", Blame: onImage, Untouched: true},
		prepare + "Validation of image href http://10.0.0.2/agent.kernel" + notOK:                                 {Cause: "the operator can see why", Untouched: true},
		prepare + "Some parameters were missing in node's instance_info. Missing are: ['root_gb']":                {Cause: "the operator can see why", Untouched: true},
		prepare + "Redfish exception occurred. Error: HTTP POST https://10.0.0.9/":                                {Cause: "management controller", Blame: onHost, Untouched: true},
		`image_source's "image_checksum", or "image_os_hash_algo" must be provided`:                               {Cause: "checksum is missing", Blame: onImage},
		agent + "Image failed to verify against checksum. location: /tmp/a":                                       {Cause: "does not match its checksum", Blame: onImage},
		agent + "Download of image a failed: Response body: Input/output error, BMC. Failed to prepare to deploy": {Cause: "check its URL", Blame: onImage},
		agent + "Unable to find a valid partition table on the disk after writing the image.":                     {Cause: "no partition table", Blame: onImage},
		agent + "Failed to create config drive on disk /dev/vda for node 1. Error: mount":                         {Cause: "the operator can see why"},
		agent + "Config drive size exceeds maximum limit of 64MiB.":                                               {Cause: "user data", Blame: onImage},
		agent + "No suitable device was found for deployment using these hints":                                   {Cause: "no disk", Blame: onHost},
		qemu + "/dev/sda: error while converting host_device: Cannot grow device files":                           {Cause: "does not fit", Blame: onImage},
		qemu + "error while reading at byte 0: Input/output error":                                                {Cause: "damaged", Blame: onImage},
		qemu + "error while writing at byte 0: Input/output error":                                                {Cause: "host's disk", Blame: onHost},
		"Timeout reached while waiting for callback for node 1":                                                   {Cause: "did not answer in time", Stray: true},
		"Surprise at 10.0.0.9 in {'configdrive': 'top-secret'}":                                                   {Cause: "the operator can see why"},
	} {
		f := ExplainDeploy(api.Image{URL: url}, detail)
		assert.NotContains(t, f.Cause, "10.0.0")
		assert.NotContains(t, f.Detail, "top-secret")
		assert.Contains(t, f.Cause, want.Cause, detail)
		want.Cause, want.Detail = f.Cause, f.Detail
		assert.Equal(t, want, *f)
	}
}

func TestWipeThatIsAbortedForASilentAgentSaysSo(t *testing.T) {
	f := ExplainWipe("By request, the clean operation was aborted")
	assert.True(t, f.Stray)
	assert.Contains(t, f.Detail, "boot from the network")
}
