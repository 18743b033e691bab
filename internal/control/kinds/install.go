package kinds

import (
	"encoding/hex"
	"net/url"
	"strings"
	"unicode"

	"golang.org/x/crypto/ssh"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/config/urlprefix"
	"github.com/metalbus/metalbus/internal/control/problem"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	maxURL         = 2048
	maxKeys        = 32
	maxKeyBytes    = 8 << 10
	maxSecretBytes = 64 << 10
)

// digestTypes are the checksum types, by the length of a digest in hex.
var digestTypes = map[int]string{32: "md5", 64: "sha256", 128: "sha512"}

func (r *Review) image(path string, image *api.Image) {
	scheme := r.url(path+".url", image.URL)
	r.architecture(path+".architecture", &image.Architecture)
	r.imageUser(path+".user", image.User)
	if image.ChecksumType != "" {
		oneOf(r, path+".checksumType", image.ChecksumType, "sha256", "sha512", "md5")
	}
	if image.Format != "" {
		oneOf(r, path+".format", image.Format, "qcow2", "raw", "iso", "vmdk", "vdi")
	}
	// sha256:HEX is how registries and many release pages write a digest.
	if kind, digest, _ := strings.Cut(image.Checksum, ":"); kind != "" && strings.EqualFold(kind, digestTypes[len(digest)]) {
		image.Checksum = digest
	}
	_, notHex := hex.DecodeString(image.Checksum)
	switch field, implied := path+".checksum", digestTypes[len(image.Checksum)]; {
	case image.Checksum == "":
		if scheme != "oci" {
			r.Add(field, events.CodeRequired, "is required, unless the image's URL is oci: give a digest in hex, or the URL of a checksum file")
		}
	case strings.Contains(image.Checksum, "://"):
		r.url(field, image.Checksum)
	case notHex != nil || implied == "":
		r.Add(field, events.CodeInvalid, "must be a digest in hex (64 digits for sha256, 128 for sha512, 32 for md5; sha256:HEX will do), or the URL of a checksum file")
	case image.ChecksumType != "" && image.ChecksumType != implied && !r.Has(path+".checksumType"):
		r.Add(field, events.CodeInvalid, "has the length of a %s digest, but checksumType is %s", implied, image.ChecksumType)
	default:
		image.Checksum = strings.ToLower(image.Checksum)
	}
}

func (r *Review) imageSource(path string, image *api.Image) {
	if image.Tenant == api.Fleet {
		return // the operator has chosen it
	}
	r.allowedURL(path+".url", image.URL)
	if strings.Contains(image.Checksum, "://") {
		r.allowedURL(path+".checksum", image.Checksum)
	}
}

// url never quotes the text, or the parser's error, which would.
func (r *Review) url(field, text string) (scheme string) {
	r.required(field, text)
	r.text(field, text, maxURL)
	parsed, err := url.Parse(text)
	switch {
	case err != nil || strings.ContainsFunc(text, unicode.IsSpace):
		r.Add(field, events.CodeInvalid, "must be an http, https or oci URL, without blanks or credentials")
		return ""
	case parsed.User != nil:
		r.Add(field, events.CodeInvalid, hasCredentials)
	case parsed.Scheme != "http" && parsed.Scheme != "https" && parsed.Scheme != "oci" || !strings.HasPrefix(text, parsed.Scheme):
		r.Add(field, events.CodeInvalid, "must begin with http://, https:// or oci://")
	case parsed.Hostname() == "":
		r.Add(field, events.CodeInvalid, "names no host")
	}
	return parsed.Scheme
}

// sshKeys rewrites each key as "type base64 comment".
func (r *Review) sshKeys(list string, keys []string) {
	if !r.atMost(list, len(keys), maxKeys) {
		return
	}
	for i, text := range keys {
		field := problem.Item(list, i)
		if len(text) > maxKeyBytes {
			r.Add(field, events.CodeTooLarge, "is longer than 8 KiB")
			continue
		}
		text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
		key, comment, options, _, err := ssh.ParseAuthorizedKey([]byte(text))
		switch {
		case strings.ContainsAny(text, "\r\n"):
			r.Add(field, events.CodeInvalid, "has several lines: give each OpenSSH public key as one line, in an entry of its own")
		case err != nil:
			r.Add(field, events.CodeInvalid, `must be an OpenSSH public key, such as "ssh-ed25519 AAAA... me@laptop"`)
		case len(options) > 0:
			r.Add(field, events.CodeInvalid, "must begin with the key's type: authorized_keys options are not supported")
		default:
			comment = strings.TrimSpace(strings.Join(strings.FieldsFunc(comment, breaksLine), " "))
			keys[i] = strings.TrimSpace(strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))) + " " + comment)
		}
	}
}

// breaksLine is true of characters that a reader of authorized_keys may take for
// the end of a line. cloud-init splits lines as Python does.
func breaksLine(c rune) bool { return c != '\t' && unicode.In(c, unicode.Cc, unicode.Zl, unicode.Zp) }

// configDriveData moves user data and network data out of the spec.
func (r *Review) configDriveData(path string, spec, was *api.InstanceSpec) {
	r.secretRef(path+".userData", spec.UserDataSecret, spec.UserData, &spec.UserDataDigest)
	r.secretRef(path+".networkData", spec.NetworkDataSecret, spec.NetworkData, &spec.NetworkDataDigest)
	field := path + ".userData"
	r.driveText(field, r.secret(field, field+"Digest", &spec.UserData, &spec.UserDataDigest, was.UserDataDigest), resource.UserDataProblem)
	field = path + ".networkData"
	r.driveText(field, r.secret(field, field+"Digest", &spec.NetworkData, &spec.NetworkDataDigest, was.NetworkDataDigest), resource.NetworkDataProblem)
}

func (r *Review) driveText(field, text string, problemOf func(string) string) {
	if problem := problemOf(text); text != "" && problem != "" {
		r.Add(field, events.CodeInvalid, "%s", problem)
	}
}

// allowedURL keeps the back end, which is inside the management network, from
// fetching what the operator has not allowed.
func (r *Review) allowedURL(field, text string) {
	switch {
	case len(r.ImagePrefixes) == 0:
		r.Add(field, events.CodeForbidden, "no URL is allowed yet: ask the operator to list where images may come from, in api.imagePrefixes")
	case !urlprefix.Allows(r.ImagePrefixes, text):
		r.Add(field, events.CodeForbidden, "must be a plain URL, without dot segments or escaped slashes, under one of: %s (the operator's api.imagePrefixes)",
			strings.Join(r.ImagePrefixes, ", "))
	}
}

func driveDigests(spec *api.InstanceSpec) []string {
	return strings.Fields(spec.UserDataDigest + " " + spec.NetworkDataDigest)
}

func driveRefs(spec *api.InstanceSpec) (refs []api.SecretKeyRef) {
	for _, ref := range []*api.SecretKeyRef{spec.UserDataSecret, spec.NetworkDataSecret} {
		if ref != nil {
			refs = append(refs, *ref)
		}
	}
	return refs
}
