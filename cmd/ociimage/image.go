package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
)

const mediaType = "application/vnd.oci.image."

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

type object = map[string]any

// archive follows the OCI image layout, version 1.
func (in image) archive() ([]byte, error) {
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
	var layer bytes.Buffer
	zipper := gzip.NewWriter(&layer)
	_, err = zipper.Write(files)
	if err := errors.Join(err, zipper.Close()); err != nil {
		return nil, err
	}

	entries := []entry{{"oci-layout", 0o644, encode(object{"imageLayoutVersion": "1.0.0"})}, {"blobs/", 0o755, nil}, {"blobs/sha256/", 0o755, nil}}
	blob := func(kind string, data []byte) object {
		digest := digestOf(data)
		entries = append(entries, entry{"blobs/" + strings.Replace(digest, ":", "/", 1), 0o644, data})
		return object{"mediaType": mediaType + kind, "digest": digest, "size": len(data)}
	}
	config := blob("config.v1+json", encode(object{
		"os": "linux", "architecture": in.architecture, "created": time.Unix(0, 0).UTC(),
		"rootfs": object{"type": "layers", "diff_ids": []string{digestOf(files)}},
		"config": object{
			"User": "65532:65532", "Entrypoint": []string{"/metalbus"},
			"Labels": object{"org.opencontainers.image.title": "Metalbus", "org.opencontainers.image.version": in.tag},
		},
	}))
	manifest := blob("manifest.v1+json", encode(object{
		"schemaVersion": 2, "mediaType": mediaType + "manifest.v1+json",
		"config": config, "layers": []object{blob("layer.v1.tar+gzip", layer.Bytes())},
	}))
	manifest["platform"] = object{"os": "linux", "architecture": in.architecture}
	manifest["annotations"] = object{"org.opencontainers.image.ref.name": in.tag, "io.containerd.image.name": in.name + ":" + in.tag}
	index := object{"schemaVersion": 2, "mediaType": mediaType + "index.v1+json", "manifests": []object{manifest}}
	return pack(append(entries, entry{"index.json", 0o644, encode(index)}))
}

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

func encode(o object) []byte {
	text, _ := json.Marshal(o) // it holds only plain values
	return text
}

func digestOf(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }
