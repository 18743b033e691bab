//go:build real

package e2e

import "testing"

func TestGuidesCommandsThatNeedToolsWork(t *testing.T) {
	t.Parallel()
	for _, guide := range guides {
		t.Run(guide, func(t *testing.T) {
			t.Parallel()
			follow(t, guide, true)
		})
	}
}
