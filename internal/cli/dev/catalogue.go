package dev

import (
	"context"
	"strings"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// createCatalogue describes the simulated rack. That fetches no image, so the URLs are made up.
func (d *Dev) createCatalogue(ctx context.Context) error {
	image := func(file, description, user string) api.Object {
		return &api.CatalogImage{Spec: api.ImageSpec{
			Description: description, User: user, Architecture: "x86_64", URL: "https://images.example/" + file, Checksum: strings.Repeat("5e", 32),
		}}
	}
	for name, o := range map[string]api.Object{
		"small":     &api.HostType{Spec: api.HostTypeSpec{Description: "A simulated server", Architecture: "x86_64"}},
		"debian-13": image("debian-13.qcow2", "Debian 13", "debian"),
		"fedora-43": image("fedora-43.qcow2", "Fedora 43", "fedora"),
	} {
		if err := d.create(ctx, name, o); err != nil {
			return err
		}
		if err := d.await(ctx, resource.Key{Tenant: api.Fleet, Kind: api.KindOf(o).Token(), Name: name}, isReady); err != nil {
			return err
		}
	}
	return nil
}
