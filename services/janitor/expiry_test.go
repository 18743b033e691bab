package janitor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/pkg/api"
)

func TestPromisedTimeHoldsOnlyForTheExpiryThatItWasGivenFor(t *testing.T) {
	started := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	at := func(minutes int) time.Time { return started.Add(time.Duration(minutes) * time.Minute) }
	afterWarning := at(60).Add(time.Second)
	for name, c := range map[string]struct {
		expiresAt time.Time
		promised  *api.Expiry
		want      time.Time
	}{
		"not due yet":               {at(5), nil, at(5)},
		"due while down":            {at(-5), nil, afterWarning},
		"put off before a restart":  {at(-5), &api.Expiry{ExpiresAt: at(-5), DeleteAt: at(20)}, at(20)},
		"the promise fell due down": {at(-5), &api.Expiry{ExpiresAt: at(-5), DeleteAt: at(-1)}, afterWarning},
		"extended since":            {at(30), &api.Expiry{ExpiresAt: at(-5), DeleteAt: at(20)}, at(30)},
	} {
		assert.Equal(t, c.want, dueTime(c.expiresAt, c.promised, started, time.Hour), name)
	}
}
