package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPublicListOfKindsIsThatOfTheDescriptors(t *testing.T) {
	committed, err := os.ReadFile("../../pkg/api/kinds_list.go")
	require.NoError(t, err)
	require.Equal(t, string(list()), string(committed), "run `make generate`")
}
