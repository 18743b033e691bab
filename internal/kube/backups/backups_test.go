package backups

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var noon = time.Date(2020, time.March, 1, 12, 0, 0, 0, time.UTC)

func touch(_ context.Context, path string) error { return os.WriteFile(path, nil, 0o600) }

func daily(t *testing.T, files ...string) Schedule {
	s := Schedule{Dir: t.TempDir(), Every: 24 * time.Hour, Keep: 2, Write: touch}
	for _, name := range files {
		require.NoError(t, touch(t.Context(), filepath.Join(s.Dir, name)))
	}
	return s
}

func holds(t *testing.T, s Schedule) (names []string) {
	files, err := os.ReadDir(s.Dir)
	require.NoError(t, err)
	for _, file := range files {
		names = append(names, file.Name())
	}
	return names
}

func TestABackupIsMadeWhenDueAndOnlyTheOldestScheduledOnesGo(t *testing.T) {
	const future = "scheduled-29990101T000000Z.backup"
	s := daily(t, "mine.backup", future, ".scheduled-20200101T000000Z.backup123")
	for hours := 0; hours < 72; hours += 6 {
		_, err := s.pass(t.Context(), noon.Add(time.Duration(hours)*time.Hour))
		require.NoError(t, err)
	}
	assert.Equal(t, []string{"mine.backup", "scheduled-20200302T120000Z.backup", "scheduled-20200303T120000Z.backup", future}, holds(t, s))
	pause, err := s.pass(t.Context(), noon.Add(71*time.Hour))
	require.NoError(t, err)
	assert.Equal(t, time.Hour, pause)
}

func TestAFailedBackupCostsNoOldOneAndIsTriedAgainSoon(t *testing.T) {
	old := []string{"scheduled-20200101T000000Z.backup", "scheduled-20200102T000000Z.backup"}
	s := daily(t, old...)
	s.Write = func(context.Context, string) error { return errors.New("the store is empty") }
	pause, err := s.pass(t.Context(), noon)
	assert.ErrorContains(t, err, "empty")
	assert.Equal(t, retryInterval, pause)
	assert.Equal(t, old, holds(t, s))
}

func TestTheMetricsTellWhatIsInTheFolder(t *testing.T) {
	s := daily(t)
	metrics := s.Metrics().ServeHTTP
	assert.HTTPBodyContains(t, metrics, http.MethodGet, "/", nil, "metalbus_backup_interval_seconds 86400\n")
	assert.HTTPBodyContains(t, metrics, http.MethodGet, "/", nil, "metalbus_backup_timestamp_seconds 0\n")
	_, err := s.pass(t.Context(), noon)
	require.NoError(t, err)
	assert.HTTPBodyContains(t, metrics, http.MethodGet, "/", nil, "metalbus_backup_timestamp_seconds 1.583064e+09\n")
}
