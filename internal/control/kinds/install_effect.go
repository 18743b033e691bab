package kinds

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// packed matches the name of a file that the agent would write to the disk as it is.
var packed = regexp.MustCompile(`(?i)\.(gz|tgz|xz|txz|bz2|zst|zstd|lz4|lzma|zip|7z|tar|ova|box)$`)

// takesEffect refuses well-formed input that an install would drop or misread. It
// looks only at a changed install, so an instance that an earlier release accepted can
// still be stopped or extended.
func (r *Review) takesEffect(path string, spec, was *api.InstanceSpec) {
	if len(r.List) > 0 || spec.ReinstallTrigger == was.ReinstallTrigger && SameJSON(resource.Installed(spec), resource.Installed(was)) {
		return
	}
	noop := spec.Template == api.TemplateNoop
	r.unused(path+".templateParameters", len(spec.TemplateParameters) > 0 && (noop || spec.Template == ""), "no template's job would get them: name a template, or leave them out")
	r.unused(path+".image", noop && spec.Image != nil, "the template noop writes no image: leave one of them out")
	if spec.Image != nil {
		r.imageTakesEffect(path+".image", spec.Image)
		r.secretText(path+".userDataSecret", spec.UserDataSecret, resource.UserDataProblem)
		r.secretText(path+".networkDataSecret", spec.NetworkDataSecret, resource.NetworkDataProblem)
	} else {
		const noDrive = "without an image no config drive is written: give an image, or leave this out"
		r.unused(path+".sshKeys", noop && len(spec.SSHKeys) > 0, noDrive) // a template's job gets them
		r.unused(path+".userData", spec.UserDataDigest != "", noDrive)
		r.unused(path+".userDataSecret", spec.UserDataSecret != nil, noDrive)
		r.unused(path+".networkData", spec.NetworkDataDigest != "", noDrive)
		r.unused(path+".networkDataSecret", spec.NetworkDataSecret != nil, noDrive)
	}
}

func (r *Review) unused(field string, given bool, why string) {
	if given {
		r.Add(field, events.CodeInvalid, "would have no effect, since %s", why)
	}
}

func (r *Review) imageTakesEffect(path string, image *api.Image) {
	address, _ := url.Parse(image.URL) // it has been checked
	oci, file := address.Scheme == "oci", strings.Contains(image.Checksum, "://")
	if !oci && packed.MatchString(address.Path) {
		r.Add(path+".url", events.CodeInvalid, "names a compressed file or an archive, which would be written to the disk as it is: "+
			"unpack it and give the raw or qcow2 image (`qemu-img convert -c -O qcow2` makes a small one)")
	}
	if strings.HasPrefix(image.Checksum, "oci://") {
		r.Add(path+".checksum", events.CodeInvalid, "a checksum file must have an http or https URL")
	}
	r.unused(path+".checksum", oci && image.Checksum != "", "an oci image is verified by its registry's digest: leave it out, and end the URL with @sha256:HEX")
	r.unused(path+".checksumType", image.ChecksumType != "" && (file || oci && image.Checksum == ""),
		"only a digest's own length tells its type there: leave it out, or give the digest itself as the checksum")
}

// secretText checks a Secret's key if that exists by now. Provisioning checks it
// again when it reads it.
func (r *Review) secretText(field string, ref *api.SecretKeyRef, problemOf func(string) string) {
	if ref == nil {
		return
	}
	if secret, known := referenced[*api.Secret](r, ref.Name); known && secret.Spec.DataDigests[ref.Key] != "" {
		text, _ := r.SecretStore.Recall(secret.Spec.DataDigests[ref.Key])
		if problem := problemOf(text); text != "" && problem != "" {
			r.Add(field, events.CodeInvalid, "the key's text %s", problem)
		}
	}
}
