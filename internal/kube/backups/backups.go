// Package backups keeps a folder of recent backups. The files' names are its
// only state, so a restart neither repeats a backup nor puts one off.
package backups

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/control/reconcile"
)

const (
	prefix = "scheduled-"
	// layout sorts by name as by time.
	layout = prefix + "20060102T150405Z.backup"

	retryInterval = time.Minute
	writeTimeout  = time.Hour
)

// Schedule says where backups go, how often, and how many stay. Files of other
// names in Dir are left alone.
type Schedule struct {
	Dir   string
	Every time.Duration
	Keep  int
	// Write makes the file whole or not at all.
	Write  func(ctx context.Context, path string) error
	Logger *zap.Logger
}

// Run makes a backup whenever the newest is Every old, until ctx ends.
func (s Schedule) Run(ctx context.Context) {
	reconcile.Periodic{Name: "the backup", Logger: s.Logger, Work: func(ctx context.Context) (time.Duration, error) {
		return s.pass(ctx, time.Now())
	}}.Run(ctx)
}

// pass removes old backups only after it has made a new one.
func (s Schedule) pass(ctx context.Context, now time.Time) (pause time.Duration, _ error) {
	made, parts, err := s.read(now)
	if err != nil {
		return retryInterval, err
	}
	if len(made) > 0 {
		if wait := made[len(made)-1].Add(s.Every).Sub(now); wait > 0 {
			return wait, nil
		}
	}
	for _, name := range parts {
		err = errors.Join(err, os.Remove(filepath.Join(s.Dir, name)))
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err := s.Write(ctx, s.path(now)); err != nil {
		return retryInterval, err
	}
	for _, old := range made[:max(len(made)+1-s.Keep, 0)] {
		err = errors.Join(err, os.Remove(s.path(old)))
	}
	return retryInterval, err
}

func (s Schedule) path(at time.Time) string { return filepath.Join(s.Dir, at.UTC().Format(layout)) }

// read returns the backups' times, oldest first, and the parts that killed
// writers left. A time after now came of a wrong clock, and does not count.
func (s Schedule) read(now time.Time) (made []time.Time, parts []string, _ error) {
	files, err := os.ReadDir(s.Dir)
	for _, file := range files {
		if at, err := time.Parse(layout, file.Name()); err == nil && !at.After(now) {
			made = append(made, at)
		} else if strings.HasPrefix(file.Name(), "."+prefix) {
			parts = append(parts, file.Name())
		}
	}
	return made, parts, err
}

// Metrics reports what is in the folder at each scrape.
func (s Schedule) Metrics() http.Handler {
	registry := prometheus.NewRegistry()
	with := promauto.With(registry)
	with.NewGauge(prometheus.GaugeOpts{Name: "metalbus_backup_interval_seconds", Help: "How often a backup is due."}).Set(s.Every.Seconds())
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "metalbus_backup_timestamp_seconds", Help: "When the newest scheduled backup began, or 0."}, func() float64 {
		made, _, _ := s.read(time.Now()) // a folder that cannot be read holds no backup
		if len(made) == 0 {
			return 0
		}
		return float64(made[len(made)-1].Unix())
	})
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}
