package bus

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"
)

// What the server says of its store, which it tells in no other way.
var (
	saysOffline = regexp.MustCompile(`(?i)^\s*(error recreating stream|detected unsupported stream|error .*stream metafile)`)
	saysCorrupt = regexp.MustCompile(`^Filestore .*(indexCacheBuf corrupt|invalid checksum|sanity check failed)`)
	saysOfStore = regexp.MustCompile(`^(Filestore|Filesystem) `)
	// The index is rebuilt after any crash, and a slow disk is no fault.
	saysRoutine = regexp.MustCompile(`(?i)stream state| took |resource not found`)
)

// serverLog passes on the server's errors, and its warnings about the store.
// The rest is about its own tuning, and a quiet system logs nothing.
type serverLog struct {
	logger *zap.SugaredLogger
	fatal  chan error

	mu sync.Mutex
	// stuck has the errors after which a stream takes no write until the server restarts.
	stuck []string
	// corrupt is the first damage that the server has met while it ran.
	corrupt string
}

func (*serverLog) Noticef(string, ...any) {}
func (*serverLog) Debugf(string, ...any)  {}
func (*serverLog) Tracef(string, ...any)  {}

func (l *serverLog) Warnf(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	switch {
	case saysOffline.MatchString(format):
		l.Fatalf("%s", strings.TrimSpace(text))
	case saysCorrupt.MatchString(text):
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.corrupt == "" {
			l.corrupt = text
			l.logger.Error(text)
		}
	case saysOfStore.MatchString(text) && !saysRoutine.MatchString(text):
		l.logger.Warn(text)
	}
}

// Errorf leaves out what one client did wrong, such as coming with revoked
// credentials. Anyone could fill the log with that, and with text of their choice.
func (l *serverLog) Errorf(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if strings.Contains(text, " - cid:") {
		return
	}
	l.logger.Error(text)
	if strings.Contains(strings.ToLower(format), "critical write error") {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.stuck = append(l.stuck, text)
	}
}

func (l *serverLog) Fatalf(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	l.logger.Error(text)
	select {
	case l.fatal <- errors.New(text):
	default:
	}
}

func (l *serverLog) isStuck(stream string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.stuck, func(text string) bool { return strings.Contains(text, stream) })
}

func (l *serverLog) corruption() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.corrupt
}
