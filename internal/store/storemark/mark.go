// Package storemark remembers, outside the store, how far each stream had come,
// and so finds out when the store has lost writes or gone back.
package storemark

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
)

// state is what was seen of one log. The file is a state followed by changes
// to it, one JSON object a line.
type state struct {
	Log string `json:"log,omitempty"`
	// ChosenAt is that of the log's last restore.
	ChosenAt time.Time           `json:"chosenAt,omitzero"`
	Streams  map[string]position `json:"streams,omitempty"`
}

type position struct {
	Seq uint64 `json:"seq"`
	// Tenant is the uid of the tenant whose stream it is.
	Tenant string `json:"tenant,omitempty"`
}

// rewriteAfter is how many changes are added before the file is written anew.
const rewriteAfter = 2000

// Mark is one process's memory of the store. Of the processes that name one
// file, all read it and one writes it. Changes are not synced: after a power
// cut the mark is behind, which raises no false alarm.
type Mark struct {
	path string
	lock *flock.Flock
	// found is true if there was a file, however damaged.
	found bool

	mu    sync.Mutex
	state state
	// file is nil unless it holds all of state.
	file    *os.File
	changes int
	err     error
}

// Open reads the file, or else a copy of it that something else keeps. Either
// may be "", and with no path the mark is in memory alone.
func Open(path, spare string) *Mark {
	m := &Mark{path: path, lock: flock.New(path + ".lock"), state: state{Streams: map[string]position{}}}
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		text, err = os.ReadFile(spare)
	}
	m.found = err == nil
	for line := range bytes.Lines(text) {
		_ = json.Unmarshal(line, &m.state) // a line that a crash has torn changes nothing
	}
	return m
}

// Brief gives the mark in path as one short line that Open can read, or nil if
// there is none yet. It leaves out tenants' streams, of which there may be thousands.
func Brief(path string) []byte {
	s := Open(path, "").state
	if s.Log == "" {
		return nil
	}
	maps.DeleteFunc(s.Streams, func(_ string, at position) bool { return at.Tenant != "" })
	text, _ := json.Marshal(s) // it came from JSON
	return append(text, '\n')
}

// Err says why the file is not kept, or gives nil.
func (m *Mark) Err() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.err
}

// Close lets another process write the file.
func (m *Mark) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closeFile()
	m.lock.Close()
}

// Keep writes the file anew if that is due, or did not work before. Call it now and then.
func (m *Mark) Keep() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.path != "" && (m.file == nil || m.changes > rewriteAfter) {
		m.closeFile()
		m.err = m.rewrite()
	}
	return m.err
}

func (m *Mark) rewrite() error {
	if ours, err := m.lock.TryLock(); !ours {
		return err
	}
	text, err := json.Marshal(m.state)
	if err == nil {
		err = renameio.WriteFile(m.path, append(text, '\n'), 0o600)
	}
	if err == nil {
		m.file, err = os.OpenFile(m.path, os.O_WRONLY|os.O_APPEND, 0)
	}
	return err
}

func (m *Mark) closeFile() {
	if m.file != nil {
		m.file.Close()
	}
	m.file, m.changes = nil, 0
}

func (m *Mark) add(change state) {
	if m.file == nil {
		return
	}
	m.changes++
	if m.err = json.NewEncoder(m.file).Encode(change); m.err != nil {
		m.closeFile()
	}
}

func (m *Mark) advance(stream string, to position) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if at := m.state.Streams[stream]; to.Seq > at.Seq || to.Tenant != at.Tenant {
		m.state.Streams[stream] = to
		m.add(state{Streams: map[string]position{stream: to}})
	}
}

func (m *Mark) chosen(at time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if at.After(m.state.ChosenAt) {
		m.state.ChosenAt = at
		m.add(state{ChosenAt: at})
	}
}

func (m *Mark) snapshot() state {
	m.mu.Lock()
	defer m.mu.Unlock()
	copied := m.state
	copied.Streams = maps.Clone(copied.Streams)
	return copied
}

// restart makes the mark that of a log, without the streams that are named.
func (m *Mark) restart(log string, chosenAt time.Time, forget []string) {
	m.mu.Lock()
	m.state.Log, m.state.ChosenAt = log, chosenAt
	for _, stream := range forget {
		delete(m.state.Streams, stream)
	}
	m.closeFile()
	m.mu.Unlock()
	_ = m.Keep() // Err has it
}
