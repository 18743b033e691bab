package main

import (
	"archive/tar"
	"bytes"
	"io"
	"io/fs"
	"os"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

type image struct {
	name, tag, architecture string
	program, bundle         []byte
}

// entry is a folder if its name ends in a slash.
type entry struct {
	name string
	mode int64
	data []byte
}

func (in image) build() (v1.Image, error) {
	files, err := pack([]entry{
		{"etc/", 0o755, nil},
		{"etc/ssl/", 0o755, nil},
		{"etc/ssl/certs/", 0o755, nil},
		{"etc/ssl/certs/ca-certificates.crt", 0o644, in.bundle},
		{"metalbus", 0o755, in.program},
	})
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files)), nil }, tarball.WithMediaType(types.OCILayer))
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: "linux", Architecture: in.architecture, Created: v1.Time{Time: time.Unix(0, 0).UTC()}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User: "65532:65532", Entrypoint: []string{"/metalbus"},
			Labels: map[string]string{"org.opencontainers.image.title": "Metalbus", "org.opencontainers.image.version": in.tag},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// archive packs an OCI image layout, which the library can only write to a folder.
func (in image) archive() ([]byte, error) {
	built, err := in.build()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "ociimage")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	_, err = layout.Write(dir, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: built, Descriptor: v1.Descriptor{
		Platform:    &v1.Platform{OS: "linux", Architecture: in.architecture},
		Annotations: map[string]string{"org.opencontainers.image.ref.name": in.tag, "io.containerd.image.name": in.name + ":" + in.tag},
	}}))
	if err != nil {
		return nil, err
	}
	entries, folder := []entry{{"blobs/", 0o755, nil}, {"blobs/sha256/", 0o755, nil}}, os.DirFS(dir)
	blobs, _ := fs.Glob(folder, "blobs/sha256/*") // only a bad pattern fails
	for _, name := range append(blobs, "oci-layout", "index.json") {
		data, err := fs.ReadFile(folder, name)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry{name, 0o644, data})
	}
	return pack(entries)
}

// pack gives every file the same time and owner.
func pack(entries []entry) ([]byte, error) {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, e := range entries {
		if err := w.WriteHeader(&tar.Header{Name: e.name, Mode: e.mode, Size: int64(len(e.data)), ModTime: time.Unix(0, 0)}); err != nil {
			return nil, err
		}
		if _, err := w.Write(e.data); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return out.Bytes(), err
}
