package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAMaintenanceStartsAtNoTimeThatIsPastOrLacksItsZone(t *testing.T) {
	now := time.Date(2030, 5, 4, 12, 0, 0, 500, time.UTC)
	for text, want := range map[string]string{"2030-05-04T22:00:00+02:00": "2030-05-04T20:00:00Z", "48h": "2030-05-06T12:00:01Z"} {
		at, err := parseStart(text, now)
		require.NoError(t, err)
		assert.Equal(t, want, at.Format(time.RFC3339Nano))
	}
	for _, text := range []string{"", "tomorrow", "2030-05-04 22:00", "2029-05-04T22:00:00Z", "-1h"} {
		_, err := parseStart(text, now)
		assert.ErrorContains(t, err, "--at", text)
	}
}
