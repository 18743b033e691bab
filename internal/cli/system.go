package cli

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

const (
	checksumFile = "SHA256SUMS"
	checksumHelp = `An image with an http or https URL is always verified. Without --checksum, the back
end looks for its digest in the file ` + checksumFile + ` beside it, and the deploy fails if it
is not there. An oci image takes no checksum. A compressed image is refused.`
)

// systemFlags say what is installed on an instance.
type systemFlags struct {
	source, checksum, format string
	keyFiles                 []string

	// read sets these. image is nil, and keys is empty, if none is given.
	image *api.Image
	keys  []string
	// note tells the user of a default that was taken.
	note string
}

func (f *systemFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.source, "image", "", "the `IMAGE`: a name that metalbus get images lists, or an http, https or oci URL")
	_ = cmd.RegisterFlagCompletionFunc("image", func(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		return namesOf(1, imageKind)(cmd, nil, prefix)
	}) // the flag exists
	cmd.Flags().StringVar(&f.format, "format", "", "the disk `FORMAT` of an image that is given by URL, such as qcow2 or raw")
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
	switch named := resource.IsName(f.source); {
	case (f.source == "" || named) && f.checksum != "":
		return errors.New("--checksum needs --image with a URL")
	case (f.source == "" || named) && f.format != "":
		return errors.New("--format needs --image with a URL")
	case f.source == "":
		return nil
	case named:
		f.image = &api.Image{Name: f.source}
		return nil
	}
	f.image = &api.Image{URL: f.source, Checksum: f.checksum, Format: f.format}
	if f.checksum == "" {
		if f.image.Checksum, err = checksumBeside(f.source); f.image.Checksum != "" {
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
		return "", errors.New("--image: want an Image's name, or a URL that begins with http://, https:// or oci://, from which the back end can fetch the image")
	case address.User != nil:
		return "", errors.New("--image: the URL must not hold credentials")
	case address.Scheme == "oci":
		return "", nil
	case address.RawQuery != "" || address.Path == "" || strings.HasSuffix(address.Path, "/"):
		return "", errors.New("give --checksum: the image's URL is not that of a plain file, so no " + checksumFile + " lies beside it")
	}
	return address.ResolveReference(&url.URL{Path: checksumFile}).String(), nil
}
