package main

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// program is the head of an ELF file with one segment.
func program(t *testing.T, machine elf.Machine, segment elf.ProgType) []byte {
	var out bytes.Buffer
	header := elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), 1},
		Type:  uint16(elf.ET_EXEC), Machine: uint16(machine), Version: 1, Phoff: 64, Ehsize: 64, Phentsize: 56, Phnum: 1,
	}
	require.NoError(t, binary.Write(&out, binary.LittleEndian, header))
	require.NoError(t, binary.Write(&out, binary.LittleEndian, elf.Prog64{Type: uint32(segment)}))
	return out.Bytes()
}

func inputs(t *testing.T, program []byte) options {
	server := httptest.NewTLSServer(nil)
	server.Close()
	dir := t.TempDir()
	o := options{
		binary: filepath.Join(dir, "metalbus"), bundle: filepath.Join(dir, "ca.pem"), out: filepath.Join(dir, "dist", "image.tar"),
		name: "localhost/metalbus", tag: "dev",
	}
	require.NoError(t, os.WriteFile(o.binary, program, 0o700))
	require.NoError(t, os.WriteFile(o.bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	return o
}

func TestSameInputsGiveTheSameImage(t *testing.T) {
	var images [2][]byte
	for i := range images {
		o := inputs(t, program(t, elf.EM_AARCH64, elf.PT_LOAD))
		require.NoError(t, run(o))
		var err error
		images[i], err = os.ReadFile(o.out)
		require.NoError(t, err)
	}
	assert.Equal(t, images[0], images[1])
	assert.Contains(t, string(images[0]), `"architecture":"arm64"`)
}

func TestWhatCannotRunInAnEmptyImageIsRefused(t *testing.T) {
	assert.ErrorContains(t, run(inputs(t, program(t, elf.EM_X86_64, elf.PT_INTERP))), "CGO_ENABLED=0")
	assert.ErrorContains(t, run(inputs(t, program(t, elf.EM_MIPS, elf.PT_LOAD))), "amd64 or arm64")
	assert.ErrorContains(t, run(inputs(t, []byte("#!/bin/sh"))), "GOOS=linux")

	o := inputs(t, program(t, elf.EM_X86_64, elf.PT_LOAD))
	o.bundle = o.binary
	assert.ErrorContains(t, run(o), "no PEM certificate")
}
