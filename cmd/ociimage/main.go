// Ociimage packs the program into an OCI image archive, with no container
// engine and no base image. The same inputs give the same bytes.
package main

import (
	"bytes"
	"crypto/x509"
	"debug/elf"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"
)

// architectures has OCI's names.
var architectures = map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}

type options struct{ binary, bundle, name, tag, out string }

func main() {
	var o options
	flag.StringVar(&o.binary, "binary", "bin/metalbus", "the program, built for Linux with CGO_ENABLED=0")
	flag.StringVar(&o.bundle, "ca", "/etc/ssl/certs/ca-certificates.crt", "the certificates that the image trusts")
	flag.StringVar(&o.name, "name", "localhost/metalbus", "the image's name")
	flag.StringVar(&o.tag, "tag", "dev", "the image's tag")
	flag.StringVar(&o.out, "out", "dist/metalbus-image.tar", "the archive to write")
	flag.Parse()
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "ociimage:", err)
		os.Exit(1)
	}
}

func run(o options) (err error) {
	in := image{name: o.name, tag: o.tag}
	if in.program, err = os.ReadFile(o.binary); err == nil {
		in.architecture, err = architectureOf(in.program)
	}
	if err != nil {
		return fmt.Errorf("-binary %s: %w", o.binary, err)
	}
	if in.bundle, err = os.ReadFile(o.bundle); err != nil {
		return fmt.Errorf("-ca: %w", err)
	}
	if !x509.NewCertPool().AppendCertsFromPEM(in.bundle) {
		return fmt.Errorf("-ca %s: holds no PEM certificate", o.bundle)
	}
	archive, err := in.archive()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(o.out), 0o755); err != nil {
		return err
	}
	return renameio.WriteFile(o.out, archive, 0o644)
}

// architectureOf refuses a program that cannot run alone in an empty image.
func architectureOf(program []byte) (string, error) {
	file, err := elf.NewFile(bytes.NewReader(program))
	if err != nil {
		return "", errors.New("is no Linux program; build it with GOOS=linux")
	}
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return "", errors.New("needs shared libraries; build it with CGO_ENABLED=0")
	}
	if architectures[file.Machine] == "" {
		return "", fmt.Errorf("is for %s; build it for amd64 or arm64", file.Machine)
	}
	return architectures[file.Machine], nil
}
