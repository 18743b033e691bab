package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// guides are the pages whose every command is run.
var guides = []string{"README.md", "docs/tutorial.md"}

func TestGuidesCommandsWork(t *testing.T) {
	t.Parallel()
	for _, guide := range guides {
		t.Run(guide, func(t *testing.T) {
			t.Parallel()
			follow(t, guide, false)
		})
	}
}

func TestGoClientsPageQuotesAnExampleThatWorks(t *testing.T) {
	t.Parallel()
	follow(t, "docs/go-client.md", false)
}

func TestShownOutputMustAppearInOrder(t *testing.T) {
	const output = "NAME   AGE\nweb-1  2m10s\ndb-1   3s\n"
	assert.Empty(t, firstMissing([]string{"NAME AGE", "w…", "db-2  0.5s"}, output))
	assert.Equal(t, "web-1 4s", firstMissing([]string{"db-1 4s", "web-1 4s"}, output))
	assert.Equal(t, "NAME", firstMissing([]string{"NAME"}, output))
}
