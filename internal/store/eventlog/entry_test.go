package eventlog_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestTextThatIsNoUTF8IsStoredAndReadAgain(t *testing.T) {
	bus := logtest.New(t)
	i := &api.Instance{}
	i.Metadata.Annotations = map[string]string{"\xfe": "same", "\xff": "same"}
	ctx := eventlog.WithCause(t.Context(), eventlog.Cause{CorrelationID: "\xff"})
	_, err := bus.Log.Save(ctx, bus.Log.Peek(web), i, events.Created)
	require.NoError(t, err)

	stored := bus.Open(t, eventlog.Options{}).Peek(web)
	assert.Equal(t, map[string]string{"\ufffd": "same"}, stored.Copy().Head().Metadata.Annotations)
	assert.Equal(t, "\ufffd", stored.Cause.CorrelationID)
}
