package cli

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/pkg/api"
)

const (
	checksumFile = "SHA256SUMS"
	checksumHelp = `An http or https image is always verified. Without --checksum, the back end looks
for its digest in the file ` + checksumFile + ` beside it, and the deploy fails if it is not
there. An oci image takes no checksum. A compressed image is refused.`
)

// systemFlags say what is installed on an instance.
type systemFlags struct {
	url, checksum string
	keyFiles      []string

	// read sets these. image is nil, and keys is empty, if none is given.
	image *api.Image
	keys  []string
	// note tells the user of a default that was taken.
	note string
}

func (f *systemFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.url, "image", "", "the image's http, https or oci `URL`")
	cmd.Flags().StringVar(&f.checksum, "checksum", "", "the image's `DIGEST`, as HEX or sha256:HEX, or the URL of a checksum file (default "+checksumFile+" beside the image)")
	cmd.Flags().StringArrayVar(&f.keyFiles, "ssh-key", nil, "a `FILE` of OpenSSH public keys, or - for stdin; may be repeated")
}

func (f *systemFlags) read(cmd *cobra.Command) (err error) {
	for _, path := range f.keyFiles {
		keys, err := loadKeys(path, cmd.InOrStdin())
		if err != nil {
			return fmt.Errorf("--ssh-key: %w", err)
		}
		for _, key := range keys {
			if !slices.Contains(f.keys, key) {
				f.keys = append(f.keys, key)
			}
		}
	}
	if f.url == "" {
		if f.checksum != "" {
			return errors.New("--checksum needs --image")
		}
		return nil
	}
	f.image = &api.Image{URL: f.url, Checksum: f.checksum}
	if f.checksum == "" {
		if f.image.Checksum, err = checksumBeside(f.url); f.image.Checksum != "" {
			f.note = "No --checksum was given, so the image must be listed in " + printable(f.image.Checksum) + "\n"
		}
	}
	return err
}

// checksumBeside never quotes the URL, which may hold a password or a signature.
func checksumBeside(image string) (string, error) {
	address, err := url.Parse(image)
	switch {
	case err != nil || address.Host == "" || !slices.Contains([]string{"http", "https", "oci"}, address.Scheme):
		return "", errors.New("--image: want a URL that begins with http://, https:// or oci://, from which the back end can fetch the image")
	case address.User != nil:
		return "", errors.New("--image: the URL must not hold credentials")
	case address.Scheme == "oci":
		return "", nil
	case address.RawQuery != "" || address.Path == "" || strings.HasSuffix(address.Path, "/"):
		return "", errors.New("give --checksum: the image's URL is not that of a plain file, so no " + checksumFile + " lies beside it")
	}
	return address.ResolveReference(&url.URL{Path: checksumFile}).String(), nil
}
