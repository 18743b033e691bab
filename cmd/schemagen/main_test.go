package main

import (
	"encoding/json"
	"io/fs"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/schemas"
)

func generated(t *testing.T) map[string][]byte {
	t.Chdir("../../schemas")
	files, err := generate()
	require.NoError(t, err)
	return files
}

func TestCommittedSchemasAreThoseOfTheTypes(t *testing.T) {
	files := generated(t)
	require.NoError(t, fs.WalkDir(schemas.FS, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			assert.Contains(t, files, name, "no type gives this file: remove it")
		}
		return err
	}))
	for name, content := range files {
		committed, _ := schemas.FS.ReadFile(name)
		assert.True(t, string(content) == string(committed), "%s is out of date: run `go generate ./schemas`", name)
	}
}

func TestEveryReferenceResolves(t *testing.T) {
	files := generated(t)
	for name, content := range files {
		var root any
		require.NoError(t, json.Unmarshal(content, &root))
		for _, match := range regexp.MustCompile(`"\$ref": "(.*)"`).FindAllStringSubmatch(string(content), -1) {
			pointer, local := strings.CutPrefix(match[1], "#/")
			if !local {
				assert.NotNil(t, files[path.Join(path.Dir(name), pointer)], "%s: %s", name, pointer)
				continue
			}
			node := root
			for key := range strings.SplitSeq(pointer, "/") {
				node = node.(object)[key]
				require.NotNil(t, node, "%s: %s", name, pointer)
			}
		}
	}
}

func TestCommentsAndConstantsReachTheSchema(t *testing.T) {
	instance := string(generated(t)["kinds/instance.json"])
	assert.Contains(t, instance, "Instance is a physical server that a tenant has asked for.")
	assert.Contains(t, instance, "UserData reaches cloud-init byte for byte.")
	assert.Regexp(t, `"enum": \[\s+"Always",\s+"Halted"\s+\]`, instance)
}
