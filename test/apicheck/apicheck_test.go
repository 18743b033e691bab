package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// change replaces the first old by with. If report is empty it must pass.
type change struct{ old, with, report string }

func check(t *testing.T, text string, read func(string) facts, changes map[string]change) {
	baseline, err := parseFacts(read(text).String())
	require.NoError(t, err)
	require.Empty(t, breaks(baseline, read(text)))
	for name, c := range changes {
		require.Contains(t, text, c.old, name)
		found := strings.Join(breaks(baseline, read(strings.Replace(text, c.old, c.with, 1))), "\n")
		if c.report == "" {
			assert.Empty(t, found, name)
		} else {
			assert.Contains(t, found, c.report, name)
		}
	}
}

func TestGoAdditionsPassAndBreaksAreReported(t *testing.T) {
	const source = `package p
		const Limit = 5
		type Key struct{ Name string; hidden int }
		func (Key) Token() string { return "" }
		type Object interface{ Head() Key }
		func Find(name string, more ...int) (k Key) { return }`
	read := func(source string) facts {
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, "p.go", source, 0)
		require.NoError(t, err)
		pkg, err := new(types.Config).Check("p", files, []*ast.File{file}, nil)
		require.NoError(t, err)
		f := facts{}
		f.addPackage(pkg)
		return f
	}
	check(t, source, read, map[string]change{
		"new function":      {"const", "func New() {}; const", ""},
		"new field":         {"hidden int", "Size int", ""},
		"new interface":     {"const", "type Other interface{ Do() }; const", ""},
		"renamed parameter": {"name string", "word string", ""},
		"removed function":  {"func Find", "func find", "go p.Find: removed"},
		"changed parameter": {"more ...int", "more []int", "go p.Find: no longer func(string, ...int) p.Key"},
		"changed field":     {"Name string", "Name int", "go p.Key.Name: no longer field string (now field int)"},
		"changed constant":  {"= 5", "= 6", "go p.Limit: no longer"},
		"pointer receiver":  {"(Key) Token", "(*Key) Token", "no longer value method"},
		"not comparable":    {"hidden int", "hidden []int", "go p.Key: no longer comparable"},
		"wider interface":   {"Head() Key", "Head() Key; Tail()", "go p.Object: newly requires Tail func()"},
	})
}

// checkSchema changes one of the real files.
func checkSchema(t *testing.T, name string, changes map[string]change) {
	text, err := os.ReadFile("../../schemas/" + name)
	require.NoError(t, err)
	check(t, strings.Join(strings.Fields(string(text)), ""), func(text string) facts {
		f := facts{}
		require.NoError(t, f.addSchemas(fstest.MapFS{name: {Data: []byte(text)}}))
		return f
	}, changes)
}

func TestSchemaAdditionsPassAndBreaksAreReported(t *testing.T) {
	checkSchema(t, "kinds/instance.json", map[string]change{
		"new field":          {`"checksum":{`, `"mirror":{"type":"object","required":["url"]},"checksum":{`, ""},
		"new value":          {`"Always",`, `"Always","Once",`, ""},
		"new words":          {`"description":"`, `"description":"Note:`, ""},
		"removed field":      {`"checksum":{`, `"digest":{`, "Image.checksum: removed"},
		"changed type":       {`"checksum":{"type":"string"`, `"checksum":{"type":"integer"`, "Image.checksum: no longer is type=string"},
		"changed item":       {`"sshKeys":{"items":{"type":"string"`, `"sshKeys":{"items":{"type":"object"`, "InstanceSpec.sshKeys[]: no longer"},
		"new bound":          {`"checksum":{`, `"checksum":{"maxLength":9,`, "Image.checksum: no longer"},
		"text becomes enum":  {`"checksum":{`, `"checksum":{"enum":["a"],`, "Image.checksum: no longer"},
		"removed value":      {`"Always",`, ``, "no longer may be Always"},
		"newly required one": {`"required":["subnet"`, `"required":["address","subnet"`, "AttachmentStatus: newly requires address"},
	})
	checkSchema(t, "events/instance.status.json", map[string]change{
		"new event":     {`"io.metalbus.instance.wiped"`, `"io.metalbus.instance.wiped","io.metalbus.instance.moved"`, ""},
		"renamed event": {`instance.wiped"`, `instance.erased"`, "no longer may be io.metalbus.instance.wiped"},
	})
	checkSchema(t, "asyncapi.json", map[string]change{
		"new query":       {`"replay",`, `"replay","count",`, ""},
		"removed query":   {`"replay",`, ``, "no longer takes query=replay"},
		"changed subject": {`status.{tenant}.host.`, `status.{tenant}.node.`, "nats metalbus.status.{tenant}.host.{name}: removed"},
	})
	checkSchema(t, "openapi.json", map[string]change{
		"new route":          {`"paths":{`, `"paths":{"/v2":{"get":{"parameters":[{"in":"query","name":"a","required":true}]}},`, ""},
		"removed route":      {`"/v1/whoami"`, `"/v1/me"`, "http GET /v1/whoami: removed"},
		"required parameter": {`"name":"limit","required":false`, `"name":"limit","required":true`, "newly requires query limit"},
		"changed answer":     {`"$ref":"#/components/schemas/Identity"`, `"type":"string"`, "http GET /v1/whoami 200 application/json: no longer"},
	})
}

func TestBaselineThatSaysNothingIsRefused(t *testing.T) {
	for _, text := range []string{"", heading, "<<<<<<< HEAD\n"} {
		_, err := parseFacts(text)
		assert.Error(t, err, text)
	}
}
