package kinds

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

var _ = describe(Descriptor[*api.CatalogImage]{
	Name:         "Image",
	Scope:        Both,
	SharedWith:   everyone[*api.CatalogImage],
	Example:      `{url: "oci://registry.example/os/debian:13", architecture: x86_64, user: debian}`,
	DefaultQuota: 100,
	Validate:     (*Review).catalogImage,
	Columns: func(i *api.CatalogImage) []Column {
		return []Column{
			{"From", i.Metadata.Tenant}, {"Architecture", i.Spec.Architecture}, {"User", i.Spec.User},
			{"Deprecated", strconv.FormatBool(i.Spec.Deprecated)}, {"Description", i.Spec.Description},
		}
	},
})

const (
	maxDescription = 255
	// mostListed bounds the names that a message offers.
	mostListed = 20
)

var userForm = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]{0,31}$`)

func (r *Review) catalogImage(next, stored *api.CatalogImage) {
	image := pinned(next)
	r.text("spec.description", next.Spec.Description, maxDescription)
	r.image("spec", &image)
	if next.Spec.Checksum, next.Spec.Architecture = image.Checksum, image.Architecture; len(r.List) > 0 {
		return
	}
	r.imageTakesEffect("spec", &image)
	// One from before a restriction can still be deprecated.
	if stored == nil || stored.Spec.URL != image.URL || stored.Spec.Checksum != image.Checksum {
		r.imageSource("spec", &image)
	}
}

// pinned is what an instance records of an Image.
func pinned(i *api.CatalogImage) api.Image {
	return api.Image{
		Name: i.Metadata.Name, Tenant: i.Metadata.Tenant, URL: i.Spec.URL, Checksum: i.Spec.Checksum, ChecksumType: i.Spec.ChecksumType,
		Format: i.Spec.Format, Architecture: i.Spec.Architecture, User: i.Spec.User,
	}
}

// instanceImage checks an instance's image, and fills it in if it is given by name.
func (r *Review) instanceImage(path string, image, was *api.Image, reinstall bool) {
	if image.Name == "" {
		image.Tenant = ""
		r.image(path, image)
	} else if !r.namedImage(path, image, was, reinstall) {
		return
	}
	// An instance from before the restriction can still be stopped or extended.
	if was == nil || *image != *was || reinstall {
		r.imageSource(path, image)
	}
}

// namedImage looks a name up only for a new install, so that applying a manifest again
// changes nothing. Beside a name it takes only fields that Metalbus itself filled in.
func (r *Review) namedImage(path string, image, was *api.Image, reinstall bool) (found bool) {
	bare := api.Image{Name: image.Name}
	if was != nil && was.Name != image.Name {
		renamed := *was
		if renamed.Name = image.Name; *image == renamed { // it was read, and only its name edited
			*image = bare
		}
	}
	switch {
	case r.poolImage != nil && *image == *r.poolImage:
		return true
	case was != nil && (*image == *was || *image == bare && was.Name == image.Name && !reinstall):
		if *image = *was; reinstall {
			r.warnIfOutdated(path, *image)
		}
		return true
	}
	given := *image
	if *image = bare; !r.resolveImage(path, image) {
		return false
	}
	if given != bare && given != *image {
		r.Add(path, events.CodeInvalid, "has a name and other fields that are not those of the Image %s: give only the name, or leave it out", image.Name)
	}
	return true
}

// resolveImage fills in an image that has only a name, from the Image as it is now.
// It leaves any other as it is, and gives false only if there is no such Image.
func (r *Review) resolveImage(path string, image *api.Image) bool {
	if image == nil || image.Name == "" || *image != (api.Image{Name: image.Name}) {
		return true
	}
	if r.name(path+".name", image.Name); r.Has(path + ".name") {
		return false
	}
	found := r.imageNamed(image.Name)
	if found == nil {
		kind := api.KindOf(found)
		r.Add(path+".name", events.CodeNotFound, "there is no Image %q (%s)", image.Name,
			thereAre(slices.Concat(r.Catalog.Names(r.Tenant, kind), r.Catalog.Names(api.Fleet, kind))))
		return false
	}
	*image = pinned(found)
	r.warnIfOutdated(path, *image)
	return true
}

// imageNamed gives the tenant's own Image, or else the operator's, or else nil.
func (r *Review) imageNamed(name string) *api.CatalogImage {
	for _, tenant := range []string{r.Tenant, api.Fleet} {
		if i, known := r.Catalog.Lookup(resource.KeyFor[*api.CatalogImage](tenant, name)).(*api.CatalogImage); known && !resource.Deleting(i) {
			return i
		}
	}
	return nil
}

func (r *Review) warnIfOutdated(path string, image api.Image) {
	switch now := r.imageNamed(image.Name); {
	case now == nil:
	case now.Spec.Deprecated:
		r.Warnings.Add(path+".name", events.CodeDeprecated, "the Image %s is deprecated: `metalbus get images` lists the others", image.Name)
	case pinned(now) != image:
		r.Warnings.Add(path+".name", events.CodeDeprecated, "the Image %s has changed, and the earlier one is written again: give only its name to get the new one", image.Name)
	}
}

func thereAre(names []string) string {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	switch {
	case len(names) == 0:
		return "there are none"
	case len(names) > mostListed:
		names = append(names[:mostListed], "and more")
	}
	return "there are: " + strings.Join(names, ", ")
}

func (r *Review) imageUser(field, user string) {
	if user != "" && !userForm.MatchString(user) {
		r.Add(field, events.CodeInvalid, "must be an account's name: at most 32 letters, digits, '-', '_' and '.', with a letter or '_' first")
	}
}
