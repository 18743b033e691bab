package ironic

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/metalbus/metalbus/internal/drivers/hosts/backend"
	"github.com/metalbus/metalbus/pkg/api"
)

// driveKey is where Ironic keeps the config drive, once a deploy has begun.
const driveKey = "configdrive"

// imageInfo is an image as instance_info describes it.
func imageInfo(image api.Image) map[string]string {
	// Ironic resolves the URL of a checksum file in image_checksum only, and
	// then takes the algorithm from the length of the digest.
	info := map[string]string{"image_source": image.URL, "image_checksum": image.Checksum, "image_disk_format": image.Format}
	if address, err := url.Parse(image.URL); err == nil && image.Format == "" && path.Ext(address.Path) == ".raw" {
		info["image_disk_format"] = "raw"
	}
	if image.Checksum != "" && !strings.Contains(image.Checksum, "://") {
		digest := strings.ToLower(image.Checksum)
		info["image_checksum"] = digest
		byLength := map[int]string{32: "md5", 64: "sha256", 128: "sha512"}
		if algorithm := cmp.Or(image.ChecksumType, byLength[len(digest)]); algorithm != "" && algorithm != "md5" {
			info["image_os_hash_algo"], info["image_os_hash_value"] = algorithm, digest
		}
	}
	maps.DeleteFunc(info, func(_, value string) bool { return value == "" })
	return info
}

// ofImage is true for the keys of instance_info that we, or Ironic for us, set
// for one image. The operator's, such as root_device, are not.
func ofImage(key string) bool {
	switch key {
	case "image_download_source", "image_pull_secret":
		return false
	case driveKey, "kernel", "ramdisk", "boot_iso", "original_image_source":
		return true
	}
	return strings.HasPrefix(key, "image_") || strings.HasPrefix(key, "oci_")
}

func (n *node) forgetImage() []edit {
	var edits []edit
	for _, key := range slices.Sorted(maps.Keys(n.InstanceInfo)) {
		if ofImage(key) {
			edits = append(edits, remove("/instance_info/"+key))
		}
	}
	return edits
}

func (n *node) replaceImage(image api.Image) []edit {
	edits, info := n.forgetImage(), imageInfo(image)
	for _, key := range slices.Sorted(maps.Keys(info)) {
		edits = append(edits, set("/instance_info/"+key, info[key]))
	}
	return edits
}

// FormatOf gives the format to state for an image, if any. lastError is that of an earlier try.
func FormatOf(image api.Image, lastError string) string {
	if unknownFormat.MatchString(lastError) {
		return cmp.Or(image.Format, "raw")
	}
	return imageInfo(image)["image_disk_format"]
}

// remedy is what lets a second try succeed where the agent could not take a good image.
type remedy string

const (
	// stateRaw is for an agent that knows a raw image by its partition table, and
	// then passes that to qemu-img as the format.
	stateRaw remedy = "raw"
	// fetchFirst has the conductor fetch and check the image. It looks in the
	// checksum file for the name from before any redirect, and the agent streams
	// the image from it without keeping a copy in memory.
	fetchFirst remedy = "local"

	downloadSourcePath = "/instance_info/image_download_source"
)

// remedyFor gives the remedy for the node's failed deploy of image, if there is one.
func (n *node) remedyFor(image api.Image, detail string) remedy {
	unstated := imageInfo(image)["image_disk_format"] == ""
	switch {
	case unstated && unknownFormat.MatchString(detail):
		return stateRaw
	case n.has(downloadSourcePath) || strings.HasPrefix(detail, "Failed to prepare"):
		return ""
	case strings.Contains(detail, "Checksum file does not contain name"), unstated && outOfMemory.MatchString(detail):
		return fetchFirst
	}
	return ""
}

var (
	unknownFormat = regexp.MustCompile(`Unknown driver '(gpt|mbr)'|Detected image format was (gpt|mbr)`)
	outOfMemory   = regexp.MustCompile(`Unable to write image to /`)
)

// configDrive is the drive in the form from which Ironic builds it. Ironic
// writes user data that is a string as it is, in UTF-8.
func configDrive(owner api.Owner, d backend.Deployment) (map[string]any, *backend.Failure) {
	drive := map[string]any{"meta_data": d.MetaData(owner)}
	if !utf8.ValidString(d.UserData) {
		return nil, refused("the user data is not UTF-8 text", "Ironic's API takes user data as text only")
	}
	if d.UserData != "" {
		drive["user_data"] = d.UserData
	}
	if len(d.NetworkData) > 0 {
		var object map[string]json.RawMessage
		if json.Unmarshal(d.NetworkData, &object) != nil || object == nil {
			return nil, refused("the network data is not a JSON object", "Ironic's API takes network data as an object only")
		}
		drive["network_data"] = object
	}
	return drive, nil
}
